package doctor

import (
	"errors"
	"os"

	"github.com/cilium/ebpf"

	"github.com/nettb/nettb/maps"
	"github.com/nettb/nettb/policy"
)

// checkProgram loads the program as a typical limit would, and attaches it nowhere.
func checkProgram() []Check {
	bucket := policy.Bucket{Rate: policy.Rate{PerSecond: 1_000_000}}
	resolved, err := policy.Limit{Buckets: policy.Buckets{Shared: bucket, Flow: bucket}}.Resolve(policy.Queueing{Qdisc: policy.FQ})
	if err != nil {
		return []Check{{"program", Failed, err.Error()}}
	}
	privileges := Check{"privileges", OK, "enough to load programs and to change interfaces"}
	set, program, err := maps.Load(maps.Config{Resolved: resolved, Serial: 1, MaxFlows: 1}, nil)
	if errors.Is(err, os.ErrPermission) {
		return []Check{{"privileges", Failed, "the kernel refuses the program; run as root, or with CAP_BPF and CAP_PERFMON"}}
	} else if err != nil {
		return []Check{privileges, {"program", Failed, err.Error() + "; nettb needs Linux 6.1 or later, with CONFIG_BPF_SYSCALL"}}
	}
	defer set.Close()
	defer program.Close()
	return []Check{privileges, {"program", OK, "the kernel accepts it"}, checkJIT(program)}
}

// checkJIT asks the program itself, as only the first network namespace has the sysctl.
func checkJIT(program *ebpf.Program) Check {
	info, err := program.Info()
	if err == nil {
		_, err = info.JitedSize()
	}
	if err != nil {
		return Check{"jit", Warning, "the program is interpreted, which is slower; run `sysctl -w net.core.bpf_jit_enable=1`"}
	}
	return Check{"jit", OK, "the program is compiled to machine code"}
}
