package record

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const temporaryPrefix = "tmp-"

// Holder stands for the processes that share some temporary limits. Those are beside the lasting limits
// of their targets, and end with the last of the processes. The empty Holder has the lasting ones.
type Holder string

// Join makes this process part of the holder of that name, until release or its own end.
func (s Store) Join(name string) (holder Holder, release func(), err error) {
	sum := sha256.Sum256([]byte(name))
	holder = Holder(hex.EncodeToString(sum[:6]))
	release, err = s.Hold(temporaryPrefix + string(holder))
	return holder, release, err
}

// IsAbandoned reports whether a limit is temporary, and its holder has ended.
func (s Store) IsAbandoned(id ID) bool {
	return id.Holder() != "" && !s.IsHeld(temporaryPrefix+string(id.Holder()))
}

// Of returns the id that a holder's limit on the same target has.
func (id ID) Of(holder Holder) ID {
	if holder == "" {
		return id.Lasting()
	}
	return ID(temporaryPrefix+holder+"-") + id.Lasting()
}

// Holder is empty for a lasting limit.
func (id ID) Holder() Holder {
	holder, _ := id.split()
	return holder
}

// Lasting returns the id of the lasting limit on the same target.
func (id ID) Lasting() ID {
	_, lasting := id.split()
	return lasting
}

func (id ID) split() (Holder, ID) {
	rest, isTemporary := strings.CutPrefix(string(id), temporaryPrefix)
	if !isTemporary {
		return "", id
	}
	holder, lasting, _ := strings.Cut(rest, "-")
	return Holder(holder), ID(lasting)
}
