package record

import (
	"crypto/sha256"
	"encoding/hex"
	"strings"
)

const temporaryPrefix = "tmp-"

// Owner stands for the processes that share some temporary limits. Those are beside the lasting limits
// of their targets, and end with the last of the processes. The empty Owner has the lasting ones.
type Owner string

// Join makes this process part of the owner of that name, until release or its own end.
func (s Store) Join(name string) (owner Owner, release func(), err error) {
	sum := sha256.Sum256([]byte(name))
	owner = Owner(hex.EncodeToString(sum[:6]))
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
