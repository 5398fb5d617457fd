package doctor

import (
	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/internal/kernel/hook"
	"github.com/nettb/nettb/internal/kernel/netdev"
	"github.com/nettb/nettb/internal/lab"
	"github.com/nettb/nettb/internal/queue"
	"github.com/nettb/nettb/internal/queue/detour"
	"github.com/nettb/nettb/policy"
)

// checkNetwork tries attaching and queueing on the loopback of a namespace of its own.
func checkNetwork() []Check {
	scratch, err := lab.NewNamespace()
	if err != nil {
		return []Check{{"namespaces", Warning, "cannot make one, so attaching and shaping are not checked, and targets " +
			"in other namespaces may be out of reach; run as root, or with CAP_SYS_ADMIN (" + err.Error() + ")"}}
	}
	defer scratch.Close()
	var checks []Check
	err = scratch.Do(func() error {
		finder, err := netdev.NewFinder()
		if err != nil {
			return err
		}
		defer finder.Close()
		device, err := finder.Own.Device("lo")
		if err == nil {
			checks = []Check{checkAttach(scratch, device), checkShaping(device), checkDownloads(device)}
		}
		return err
	})
	if err != nil {
		return []Check{{"namespaces", Failed, err.Error()}}
	}
	return checks
}

func checkAttach(scratch *lab.Namespace, device netdev.Device) Check {
	chosen, err := hook.Choose(device, policy.Egress)
	if err != nil {
		return Check{"attach", Failed, err.Error()}
	}
	if chosen.Method == hook.TCX {
		return Check{"attach", OK, "with tcx"}
	}
	if err := tryClsact(scratch.Netlink, device.Attrs().Index); err != nil {
		return Check{"attach", Failed, "this kernel has no tcx, and clsact fails (" + err.Error() + "); run `modprobe -a sch_ingress cls_bpf`"}
	}
	return Check{"attach", OK, "with clsact, as this kernel has no tcx"}
}

func tryClsact(handle *netlink.Handle, index int) error {
	err := handle.QdiscAdd(&netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{LinkIndex: index, Parent: netlink.HANDLE_CLSACT}})
	if err != nil {
		return err
	}
	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{
		Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()},
	})
	if err != nil {
		return err
	}
	defer program.Close()
	return handle.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: index, Parent: netlink.HANDLE_MIN_EGRESS, Protocol: unix.ETH_P_ALL},
		Fd:          program.FD(), DirectAction: true,
	})
}

func checkShaping(device netdev.Device) Check {
	const remedy = "; to shape every bucket, use a kernel with sch_fq"
	found, _, err := queue.Survey(device)
	queueing := found.Explained()
	switch {
	case err != nil:
		return Check{"shaping", Failed, err.Error()}
	case queueing.Qdisc == policy.FQ:
		return Check{"shaping", OK, "with fq, which can shape every bucket"}
	case queueing.Qdisc == policy.HTB:
		return Check{"shaping", Warning, "with htb, as " + queueing.Obstacle + ": flow rates and packet rates are policed" + remedy}
	}
	return Check{"shaping", Warning, queueing.Obstacle + ", so every rate is policed" + remedy}
}

// checkDownloads asks only about the kernel, as a loopback is an obstacle itself.
func checkDownloads(device netdev.Device) Check {
	switch found, err := detour.Survey(device); {
	case err != nil:
		return Check{"downloads", Failed, err.Error()}
	case found.Qdisc == policy.NoQdisc && found.Obstacle != queue.Loopback:
		return Check{"downloads", Warning, found.Explained().Obstacle + ", so what an interface receives is policed"}
	}
	return Check{"downloads", OK, "are shaped through a veth pair"}
}
