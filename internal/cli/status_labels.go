package cli

import (
	"path"

	"github.com/nettb/nettb/internal/service/docker"
	"github.com/nettb/nettb/internal/service/refusal"
	"github.com/nettb/nettb/loader"
	"github.com/nettb/nettb/policy"
)

// withRefusals shows, as broken, what the service's file, containers and pods ask for and do not get.
func (a *app) withRefusals(targets []policy.Target, limits []loader.Status) ([]loader.Status, error) {
	return refusal.Report(a.loader(), limits, func(r refusal.Refusal) bool { return len(targets) == 0 || isNamedBy(targets[0], r) })
}

func isNamedBy(target policy.Target, r refusal.Refusal) bool {
	switch {
	case target.Kind != r.Target.Kind:
		return false
	case target.Kind == policy.Container:
		return docker.Container{ID: r.ID, Name: r.Target.Owner}.IsNamed(target.Owner)
	case r.ID == "":
		matches, _ := path.Match(target.Interface, r.Target.Interface)
		return target == r.Target || matches && target.Owner == r.Target.Owner
	default:
		return target.Owner == r.Target.Owner && (target.Interface == "" || target.Interface == r.Interface)
	}
}
