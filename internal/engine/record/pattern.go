package record

import "github.com/nettb/nettb/policy"

// Pattern is what was asked for all interfaces whose names match. An export writes it, so that an
// interface which comes later is limited too.
type Pattern struct {
	Interface string       `json:"interface"`
	Limit     policy.Limit `json:"limit"`
	// Rank orders patterns that match one name. The lowest wins.
	Rank int64 `json:"rank"`
}

func (p Pattern) equal(other Pattern) bool {
	return p.Interface == other.Interface && p.Rank == other.Rank && p.Limit.Equal(other.Limit)
}
