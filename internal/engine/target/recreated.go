package target

import (
	"github.com/nettb/nettb/internal/engine/record"
)

// IsRecreated reports whether a lasting limit's interface is gone, and another with no limit has its name.
func (l *Locator) IsRecreated(rec record.Record, rev *record.Revision) bool {
	if _, isInterface := rec.ID.Interface(); !isInterface || rec.ID.Holder() != "" || rev.IsPending() {
		return false
	}
	ns, err := l.Find(rev.Hooks[0].Namespace)
	if err != nil && !l.IsForeign(rec, rec.Target) {
		ns, err = l.OpenFor(rec.Target) // a named namespace may have been made anew too
	}
	if err != nil {
		return false
	}
	device, err := ns.Device(rec.Target.Interface)
	return err == nil && !l.Store.Load(record.InterfaceID(device.Address(), rec.Direction)).Exists()
}
