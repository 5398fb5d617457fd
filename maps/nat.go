package maps

import (
	"slices"

	"github.com/cilium/ebpf/btf"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/nettb/nettb/bpf"
	"github.com/nettb/nettb/policy"
)

const conntrackModule = "nf_conntrack"

// goesByInside reports whether the limit looks at the address that NAT would change here: a
// packet's source as it leaves, or its destination as it arrives.
func (c Config) goesByInside() bool {
	if !c.MayNAT || c.simulates || c.MaxFlows == 0 {
		return false
	}
	near := policy.PerSrc
	if c.AtIngress {
		near = policy.PerDst
	}
	for buckets := range c.Resolved.AllBuckets() {
		if buckets.ShareBy.Key == near || hasAddresses(buckets) && buckets.Per.Key == near {
			return true
		}
	}
	return slices.ContainsFunc(c.Resolved.Rules, func(rule policy.ResolvedRule) bool {
		return c.AtIngress && len(rule.Match.Dst) > 0 || !c.AtIngress && len(rule.Match.Src) > 0
	})
}

// findNAT tells the program where a conntrack entry has its addresses. It leaves the lookup off if
// the kernel does not offer it, or not to this process.
func findNAT(setup *bpf.NettbSetup) {
	types := conntrackTypes()
	lookUp := findType[*btf.Func](types, "bpf_skb_ct_lookup")
	entry, hash := findType[*btf.Struct](types, "nf_conn"), findType[*btf.Struct](types, "nf_conntrack_tuple_hash")
	if lookUp == nil || entry == nil || hash == nil {
		return
	}
	tuples, hasTuples := offsetOf(entry, []string{"tuplehash"})
	source, hasSource := offsetOf(hash, []string{"tuple", "src", "u3"})
	if hasTuples && hasSource {
		setup.Nat.OriginalSource, setup.Nat.ReplySource = uint16(tuples+source), uint16(tuples+hash.Size+source)
	}
}

// conntrackTypes loads the module, as a limit may be set before the firewall is. That alone tracks
// no connection. Calling into a module takes CAP_SYS_ADMIN, as finding its types here does.
func conntrackTypes() []*btf.Spec {
	request := nl.NewNetlinkRequest(unix.NFNL_SUBSYS_CTNETLINK<<8|nl.IPCTNL_MSG_CT_GET, unix.NLM_F_ACK)
	request.AddData(&nl.Nfgenmsg{NfgenFamily: unix.AF_INET})
	_, _ = request.Execute(unix.NETLINK_NETFILTER, 0) // which fails, as it names no connection

	cache := btf.NewCache()
	kernel, err := cache.Kernel()
	if err != nil {
		return nil
	}
	handle, err := btf.FindHandle(func(info *btf.HandleInfo) bool { return info.IsModule() && info.Name == conntrackModule })
	if err == nil {
		_ = handle.Close()
		if module, err := cache.Module(conntrackModule); err == nil {
			return []*btf.Spec{kernel, module}
		}
	}
	return []*btf.Spec{kernel}
}

func findType[T btf.Type](specs []*btf.Spec, name string) (found T) {
	for _, spec := range specs {
		if spec.TypeByName(name, &found) == nil {
			break
		}
	}
	return found
}
