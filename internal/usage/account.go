package usage

import (
	"cmp"
	"encoding/json"
	"fmt"
	gomaps "maps"
	"regexp"
	"slices"

	"github.com/nettb/nettb/internal/usage/store"
	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// An account is the name under which the kernel and the store have a target's counts. It is that of
// its first owner, with a number if that was taken, and never changes: a rename gives it a new owner.
// The shelf notes the owner of each account that a plain name would not find.
const accountShelf = "account"

// Owner names a target in a way that means the same to every caller, also after a reboot.
type Owner struct {
	Target policy.Target `json:"target"`
	// Namespace, if set, stands for a network namespace that has no lasting name. No other ever has
	// the same. Of the target, only the interface then tells owners apart.
	Namespace string `json:"namespace,omitzero"`
}

var accountPattern = regexp.MustCompile(`(?s)^(.*?)(?:@(\d+-[0-9a-f]+))?(?: \d+)?$`)

// FirstOwner returns the owner that an account is named after.
func FirstOwner(account string) (owner Owner) {
	parts := accountPattern.FindStringSubmatch(account)
	if owner.Namespace = parts[2]; owner.Target.UnmarshalText([]byte(parts[1])) != nil {
		owner.Target = policy.Target{Interface: parts[1]}
	}
	return owner
}

func (o Owner) String() string {
	if o.Namespace == "" {
		return o.Target.String()
	}
	return o.Target.String() + "@" + o.Namespace
}

// Identity is equal for all the ways to write one owner.
func (o Owner) Identity() Owner {
	if o.Namespace != "" {
		o.Target = policy.Target{Interface: o.Target.Interface}
	}
	return o
}

// holding is a note on the shelf. Turn is highest for the account that was noted last.
type holding struct {
	Owner Owner `json:"owner"`
	Turn  int   `json:"turn"`
	// IsAnywhere marks an interface's account from a file of version 1, which did not say in which namespace that was.
	IsAnywhere bool `json:"anywhere,omitzero"`
}

// Accounts knows who owns each account.
type Accounts map[string]holding

// Accounts reads them, with the renames that no save has seen yet. While the store cannot be read,
// each is its first owner's.
func (k Keeper) Accounts() Accounts {
	accounts := Accounts{}
	if store.Dir(k.Dir()).Exists() || len(oldFiles(k.Dir())) > 0 {
		_ = k.UseStore(func(s *store.Store) error { // a save reports the failure
			saved, err := readAccounts(s)
			gomaps.Copy(accounts, saved)
			return err
		})
	}
	accounts.follow(slices.Collect(gomaps.Values(readScratch[Counter](k.scratch, lastKind))))
	return accounts
}

func readAccounts(s *store.Store) (Accounts, error) {
	notes, err := store.Notes.Select(s, "shelf = ?", accountShelf)
	accounts := Accounts{}
	for _, note := range notes {
		var held holding
		if json.Unmarshal(note.Value, &held) == nil {
			accounts[note.Key] = held
		}
	}
	return accounts, err
}

func (a Accounts) put(s *store.Store, account string) error {
	text, err := json.Marshal(a[account])
	if err != nil {
		return err
	}
	return store.Notes.Put(s, store.Note{Shelf: accountShelf, Key: account, Value: text})
}

// OwnerOf returns whose an account is now.
func (a Accounts) OwnerOf(account string) Owner {
	if held, isNoted := a[account]; isNoted {
		return held.Owner
	}
	return FirstOwner(account)
}

// MayBeOf reports whether the account with an interface's bare name is from a file of version 1, and
// may be that of an owner in some namespace, which has none of its own.
func (a Accounts) MayBeOf(owner Owner) bool {
	_, hasOwn := a[owner.String()]
	return !hasOwn && a[owner.Target.Interface].IsAnywhere
}

// of lists an owner's accounts, the latest first. It has several if a target was renamed to its name.
func (a Accounts) of(owner Owner) (accounts []string) {
	for account, held := range a {
		if held.Owner.Identity() == owner.Identity() {
			accounts = append(accounts, account)
		}
	}
	slices.SortFunc(accounts, func(one, other string) int { return cmp.Compare(a[other].Turn, a[one].Turn) })
	if _, isNoted := a[owner.String()]; !isNoted {
		accounts = append(accounts, owner.String())
	}
	return accounts
}

// Choose returns the account in which an owner goes on counting, or a new one.
func (a Accounts) Choose(owner Owner, isTaken func(account string) bool) string {
	if own := slices.DeleteFunc(a.of(owner), isTaken); len(own) > 0 {
		return own[0]
	}
	for number := 2; ; number++ {
		account := fmt.Sprint(owner, " ", number)
		if _, isNoted := a[account]; !isNoted && !isTaken(account) {
			return account
		}
	}
}

// follow gives each account the owner that its latest counter names, and returns those that it has noted anew.
func (a Accounts) follow(counters []Counter) (noted []string) {
	owners, turn := map[string]Owner{}, 0
	for _, counter := range slices.SortedFunc(slices.Values(counters), func(one, other Counter) int { return cmp.Compare(one.Read, other.Read) }) {
		if counter.Owner != (Owner{}) {
			owners[counter.Target] = counter.Owner
		}
	}
	for _, held := range a {
		turn = max(turn, held.Turn)
	}
	for account, owner := range owners {
		held, isNoted := a[account]
		isPlain := account == owner.Target.String() && owner.Target.Kind != policy.Netns
		if isNoted && held.Owner != owner || !isNoted && !isPlain {
			turn++
			a[account], noted = holding{Owner: owner, Turn: turn}, append(noted, account)
		}
	}
	return noted
}

// followRenames notes the accounts' new owners. If one has had a quota of its own, the larger count holds.
func (v *view) followRenames(limits Limits, last []Counter) error {
	accounts, err := readAccounts(v.store)
	noted := accounts.follow(slices.Concat(limits.Counters, last))
	if err != nil || noted == nil {
		return err
	}
	isCounting := func(account string) bool {
		return slices.ContainsFunc(limits.Counters, func(counter Counter) bool { return counter.Target == account && counter.Owner != Owner{} })
	}
	for _, account := range noted {
		earlier := slices.DeleteFunc(accounts.of(accounts.OwnerOf(account)), func(other string) bool { return other == account || isCounting(other) })
		if len(earlier) > 0 && err == nil {
			err = v.takeOver(account, earlier[0], limits.Quotas)
		}
	}
	if err != nil {
		return err
	}
	return v.store.Write(func() (err error) {
		for i := 0; err == nil && i < len(noted); i++ {
			err = accounts.put(v.store, noted[i])
		}
		return err
	})
}

// takeOver raises an account's counts to those of another. Doing it twice changes nothing.
func (v *view) takeOver(account, from string, inForce []string) error {
	windows := map[maps.QuotaName]maps.Window{}
	rows, err := store.Quotas.Select(v.store, "instr(name, ?) = 1", from+" ")
	for _, row := range rows {
		name := maps.ParseQuotaName(row.Name)
		if saved, err := decodeQuotaRow(row); err == nil && name.Target == from && !isParked(row.Name) {
			name.Target = account
			windows[name] = saved.Window
		}
	}
	for _, name := range inForce {
		if parts := maps.ParseQuotaName(name); parts.Target == account {
			if count, isFound, _ := v.inKernel(name); isFound { // the save reports one that cannot be read
				windows[parts] = count.Window
			}
		}
	}
	for name, window := range windows {
		if err == nil {
			err = v.raise(name, from, window)
		}
	}
	return err
}

func (v *view) raise(name maps.QuotaName, from string, window maps.Window) error {
	theirName := name
	theirName.Target = from
	theirs, err := v.startingCount(theirName.String(), window)
	if err != nil || theirs.Used() == 0 {
		return err
	}
	if err := v.provide(name.String(), window); err != nil {
		return err
	}
	own, _, err := v.inKernel(name.String())
	if own = v.current(own); err != nil || own.Used() >= theirs.Used() {
		return err
	}
	return v.replace(own.Reading(theirs.Used()), own.Ever)
}
