package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	uninstallPatch = `{"spec": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": "100%"}},
		"template": {"spec": {"containers": [{"name": "nettb", "args": ["--uninstall"]}]}}}}`
	// rolloutPatience ends before Helm's own wait, so that the reason is in the log.
	rolloutPatience, rolloutPoll = 4 * time.Minute, 500 * time.Millisecond
)

// daemonSet has what says whether a rollout is done.
type daemonSet struct {
	Metadata struct{ Generation int64 }
	Status   struct{ ObservedGeneration, DesiredNumberScheduled, UpdatedNumberScheduled, NumberAvailable int64 }
}

// uninstallNodes has every pod of the DaemonSet take nettb off its node, and waits for that.
func (c *cluster) uninstallNodes(ctx context.Context, namespace string) error {
	path := "/apis/apps/v1/namespaces/" + namespace + "/daemonsets/nettb"
	if err := c.client.Patch(types.StrategicMergePatchType).AbsPath(path).Body([]byte(uninstallPatch)).Do(ctx).Error(); err != nil {
		return fmt.Errorf("tell the nodes to uninstall: %w", err)
	}
	for start := time.Now(); ; time.Sleep(rolloutPoll) {
		var found daemonSet
		text, err := c.client.Get().AbsPath(path).SetHeader("Accept", "application/json").DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(text, &found)
		}
		status := found.Status
		switch done := min(status.UpdatedNumberScheduled, status.NumberAvailable); {
		case err != nil:
			return fmt.Errorf("wait for the nodes to uninstall: %w", err)
		case status.ObservedGeneration >= found.Metadata.Generation && done == status.DesiredNumberScheduled:
			slog.Info("uninstalled", "nodes", done)
			return nil
		case time.Since(start) > rolloutPatience:
			return fmt.Errorf("only %d of %d nodes have uninstalled: mend or delete the others, or leave nettb on them with `helm uninstall --no-hooks`",
				done, status.DesiredNumberScheduled)
		}
	}
}
