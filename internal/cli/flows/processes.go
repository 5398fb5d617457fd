package flows

import (
	"net/netip"

	"github.com/nettb/nettb/internal/kernel/process"
	"github.com/nettb/nettb/policy"
)

// Processes finds the processes of sampled flows, and keeps what it has read for the next call.
type Processes struct {
	sockets map[string]*process.Sockets // by limit
	owners  process.Owners
}

// Find fills in the process of each row that has a socket in its target's namespace.
func (p *Processes) Find(rows []Row) {
	inUse := map[string]*process.Sockets{}
	for i := range rows {
		row := &rows[i]
		if !row.HasPorts {
			continue
		}
		sockets := inUse[row.limit.ID]
		if sockets == nil {
			if sockets = p.sockets[row.limit.ID]; sockets == nil {
				sockets = &process.Sockets{}
			}
			sockets.Refresh(row.limit.Target, row.limit.Sandbox.Netns)
			inUse[row.limit.ID] = sockets
		}
		local, remote := netip.AddrPortFrom(row.Src, row.Sport), netip.AddrPortFrom(row.Dst, row.Dport)
		if row.Direction == policy.Ingress {
			local, remote = remote, local
		}
		row.Process = p.owners.Of(sockets.Inode(row.Proto, local, remote))
	}
	p.sockets = inUse
}
