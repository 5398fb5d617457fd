package maps

import (
	"errors"
	"fmt"

	"github.com/cilium/ebpf/btf"

	"github.com/nettb/nettb/bpf"
)

// findSockets tells the program where this kernel keeps a socket's cgroup and user. CO-RE relocations would
// do the same, but would make every limit read the kernel's types, and fail where there are none.
func findSockets(setup *bpf.NettbSetup) error {
	types, err := btf.LoadKernelSpec()
	if err != nil {
		return fmt.Errorf("a rule by cgroup or user at ingress needs a kernel built with BTF; match by dport or src instead: %w", err)
	}
	offset := func(structName string, path ...string) uint16 {
		var outer *btf.Struct
		findErr := types.TypeByName(structName, &outer)
		if findErr == nil {
			if bytes, found := offsetOf(outer, path); found {
				return uint16(bytes)
			}
			findErr = fmt.Errorf("struct %s has no %v", structName, path)
		}
		err = errors.Join(err, findErr)
		return 0
	}
	var word *btf.Int
	if err := types.TypeByName("long int", &word); err != nil && types.TypeByName("long", &word) != nil {
		return fmt.Errorf("find the kernel's word size: %w", err)
	}
	sockets := &setup.Sockets
	sockets.WordSize = uint16(word.Size)
	sockets.SocketCgroup = offset("sock", "sk_cgrp_data", "cgroup")
	sockets.SocketUser = offset("sock", "sk_uid")
	sockets.CgroupParent = offset("cgroup", "self", "parent") // self comes first, so this points at a cgroup
	sockets.CgroupNode = offset("cgroup", "kn")
	sockets.NodeId = offset("kernfs_node", "id")
	if err != nil {
		return fmt.Errorf("find a socket's cgroup in this kernel: %w", err)
	}
	return nil
}

// offsetOf follows a path of field names through nested structs and unions, named or not.
func offsetOf(outer btf.Type, path []string) (bytes uint32, found bool) {
	if len(path) == 0 {
		return 0, true
	}
	var members []btf.Member
	switch outer := btf.UnderlyingType(outer).(type) {
	case *btf.Struct:
		members = outer.Members
	case *btf.Union:
		members = outer.Members
	}
	for _, member := range members {
		rest := path
		if member.Name == path[0] {
			rest = path[1:]
		} else if member.Name != "" {
			continue
		}
		if inner, found := offsetOf(member.Type, rest); found {
			return member.Offset.Bytes() + inner, true
		}
	}
	return 0, false
}
