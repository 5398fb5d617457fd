package table

import "strings"

// Standing is a name's plan, and what its file last said of it. Both are lines as subscriber.Lines
// has them, and empty for no plan. Where they differ, the plan was changed by hand. That holds until
// the file says something new of the name.
type Standing struct{ Line, Filed string }

// IsByHand reports whether the plan is not the file's.
func (s Standing) IsByHand() bool { return s.Line != s.Filed }

// given returns the standing once the file says this line.
func (s Standing) given(filed string) Standing {
	if s.Filed == filed {
		return s
	}
	return Standing{filed, filed}
}

// No line has this character.
const filedMark = "\x1f"

// MarshalText gives only the line, if that is the file's.
func (s Standing) MarshalText() ([]byte, error) {
	if s.IsByHand() {
		return []byte(s.Line + filedMark + s.Filed), nil
	}
	return []byte(s.Line), nil
}

// UnmarshalText is the reverse of MarshalText.
func (s *Standing) UnmarshalText(text []byte) error {
	var isByHand bool
	if s.Line, s.Filed, isByHand = strings.Cut(string(text), filedMark); !isByHand {
		s.Filed = s.Line
	}
	return nil
}

func nameIn(line string) string {
	name, _, _ := strings.Cut(line, "\t")
	return name
}
