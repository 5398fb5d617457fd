package record

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

const temporaryPrefix = "tmp-"

// Owner is a process that has temporary limits. They are beside the lasting limits of their targets,
// and end with it. The empty Owner stands for the lasting ones.
type Owner string

// NewOwner makes an owner that lives until release, or the end of the process.
func (s Store) NewOwner() (owner Owner, release func(), err error) {
	var name [6]byte
	_, _ = rand.Read(name[:])
	owner = Owner(hex.EncodeToString(name[:]))
	release, err = s.Hold(temporaryPrefix + string(owner))
	return owner, release, err
}

// IsAbandoned reports whether a limit is temporary, and its owner has ended.
func (s Store) IsAbandoned(id ID) bool {
	return id.Owner() != "" && !s.IsHeld(temporaryPrefix+string(id.Owner()))
}

// Of returns the id that an owner's limit on the same target has.
func (id ID) Of(owner Owner) ID {
	if owner == "" {
		return id.Lasting()
	}
	return ID(temporaryPrefix+owner+"-") + id.Lasting()
}

// Owner is empty for a lasting limit.
func (id ID) Owner() Owner {
	owner, _ := id.split()
	return owner
}

// Lasting returns the id of the lasting limit on the same target.
func (id ID) Lasting() ID {
	_, lasting := id.split()
	return lasting
}

func (id ID) split() (Owner, ID) {
	rest, isTemporary := strings.CutPrefix(string(id), temporaryPrefix)
	if !isTemporary {
		return "", id
	}
	owner, lasting, _ := strings.Cut(rest, "-")
	return Owner(owner), ID(lasting)
}
