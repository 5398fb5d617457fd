package labtest

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/nettb/nettb/internal/lab"
)

// CNI calls nettb-cni as a container runtime does, and requires success. The pod is pod:shop/NAME,
// and inner its end of a veth pair from the runner's namespace. Each key is a member of the plugin's
// entry in the network's list, such as `"egressRate": 1000000`.
func (r *Runner) CNI(command, name string, inner *lab.End, keys ...string) {
	r.tb.Helper()
	entry := fmt.Sprintf(`"cniVersion": "1.0.0", "name": "pods", "type": "nettb-cni", "stateDir": %q, "prevResult": {"cniVersion": "1.0.0"}`, r.StateDir)
	cmd := exec.CommandContext(r.tb.Context(), r.Binary("nettb-cni"))
	cmd.Stdin = strings.NewReader("{" + strings.Join(append([]string{entry}, keys...), ", ") + "}")
	cmd.Env = append(os.Environ(), "CNI_COMMAND="+command, "CNI_CONTAINERID=id-of-"+name, "CNI_PATH=/nonexistent",
		"CNI_NETNS="+inner.Path(), "CNI_IFNAME="+inner.Name, "CNI_ARGS=K8S_POD_NAMESPACE=shop;K8S_POD_NAME="+name)
	result := r.Exec(cmd)
	require.Zero(r.tb, result.Code, "nettb-cni %s\n%s%s", command, result.Stdout, result.Stderr)
}
