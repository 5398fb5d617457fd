package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/lab/metricstest"
)

// agentIdle is as long as the longest time between two of the agent's periodic jobs.
const agentIdle = 2 * time.Minute

var agentSuite = suite{
	name: "agent",
	method: "`nettb-agent` follows a real kube-apiserver and etcd, with no kubelet. The node has 250 pods, which `ptp` and `nettb-cni` have added, each limited in both directions. " +
		"Memory is the peak resident size since the start, with one scrape. CPU time is over two idle minutes, which hold at least one check of every limit. A change is timed from the end of `kubectl annotate` until `status` shows it.",
	rows: func() []row {
		return []row{{
			name: "250 limited pods", entries: []entry{{name: "nettb", measure: agentWithPods}},
			show: func(s sample) string {
				return fmt.Sprintf("%.0f MB; %.2f%% of a core; the slowest of 5 changes takes %.0f ms", s[0]/1e6, 100*s[1], s[2])
			},
			targets: []target{
				{"under 60 MB", func(r results) bool { return r.own()[0] < 60e6 }},
				{"under 1%", func(r results) bool { return r.own()[1] < 0.01 }},
				{"within 2 s", func(r results) bool { return r.own()[2] < 2000 }},
			},
		}}
	},
}

func agentWithPods(t *trial) sample {
	_, uplink := t.network(false)
	host, count := uplink.Namespace, shortened(250, 10)
	kubectl := t.apiServer(uplink)
	objects := `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "bench"}}
		{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"namespace": "bench", "name": "default"}}`
	for number := range count {
		p := t.newPod(host, number)
		t.chain(p, "ADD", nettbPlugin(), 10*mbit)
		// The padding makes a pod as large as a typical one.
		objects += fmt.Sprintf(`{"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "bench", "name": %q, "annotations":
			{"kubernetes.io/egress-bandwidth": "10M", "kubernetes.io/ingress-bandwidth": "10M", "padding": %q}},
			"spec": {"nodeName": "node", "containers": [{"name": "app", "image": "app"}]}}`, p.id, strings.Repeat("x", 4000))
	}
	kubectl(objects, "create", "--validate=false", "-f", "-")

	list := filepath.Join(t.dir, "bench.conflist")
	check(os.WriteFile(list, []byte(`{"cniVersion": "1.0.0", "name": "bench", "plugins": [{"type": "ptp"}]}`), 0o600))
	agent := t.command(filepath.Join(*binDir, "nettb-agent"), "--node", "node", "--kubeconfig", filepath.Join(t.dir, "kubeconfig"),
		"--conf", list, "--bin-dir", t.dir, "--force", "--cache-dir", t.dir, "--listen", "127.0.0.1:9847")
	t.daemon(host, agent)
	for bytes.Count(t.nettb(host, "status", "--json"), []byte(`"annotation"`)) < 2*count {
		t.sleep(time.Second)
	}
	must(metricstest.Get(host, "http://127.0.0.1:9847/metrics"))
	slowest := 0.0
	for number := range 5 {
		kubectl("", "annotate", "--overwrite", "-n", "bench", fmt.Sprint("pod/pod", number), "kubernetes.io/egress-bandwidth=12345678")
		slowest = max(slowest, timed(func() {
			for !bytes.Contains(t.nettb(host, "status", "--json", fmt.Sprint("pod:bench/pod", number)), []byte("12345678")) {
				t.sleep(20 * time.Millisecond)
			}
		}))
	}

	process, idle := must(procfs.NewProc(agent.Process.Pid)), shortened(agentIdle, time.Second)
	before := must(process.Stat()).CPUTime()
	t.sleep(idle)
	return sample{float64(must(process.NewStatus()).VmHWM), (must(process.Stat()).CPUTime() - before) / idle.Seconds(), slowest}
}

// apiServer starts one on a machine, with its kubeconfig in the trial's folder, and returns a way to run kubectl.
func (t *trial) apiServer(on *lab.End) (kubectl func(stdin string, args ...string)) {
	fetch := exec.Command("scripts/fetch-cluster")
	fetch.Stderr = os.Stderr
	programs := strings.TrimSpace(string(must(fetch.Output())))
	server := t.command("sh", "-c", `PATH=$0:$PATH scripts/cluster-api "$1" "$2" && touch "$1/started" && exec sleep infinity`, programs, t.dir, on.IPv4.String())
	server.SysProcAttr, server.Stderr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}, os.Stderr
	t.daemon(on.Namespace, server)
	for _, err := os.Stat(filepath.Join(t.dir, "started")); err != nil; _, err = os.Stat(filepath.Join(t.dir, "started")) {
		t.sleep(100 * time.Millisecond)
	}
	return func(stdin string, args ...string) {
		cmd := t.command(filepath.Join(programs, "kubectl"), slices.Concat([]string{"--kubeconfig", filepath.Join(t.dir, "kubeconfig"), "--cache-dir", t.dir}, args)...)
		cmd.Stdin = strings.NewReader(stdin)
		must(on.Output(cmd))
	}
}
