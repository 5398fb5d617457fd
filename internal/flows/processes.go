package flows

import "github.com/nettb/nettb/internal/process"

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
			sockets.Refresh(row.limit)
			inUse[row.limit.ID] = sockets
		}
		row.Process = p.owners.Of(sockets.Inode(&row.FlowKey, row.Direction))
	}
	p.sockets = inUse
}
