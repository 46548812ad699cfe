package replica

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/store"
)

// A memberList is the list of members as last read.
type memberList struct {
	// reading keeps an older list from replacing a newer one.
	reading    sync.Mutex
	departures atomic.Uint64

	mu    sync.Mutex
	rows  []store.Replica
	peers map[string]*peer
}

func (r *memberList) read(ctx context.Context, records *store.Store) error {
	r.reading.Lock()
	defer r.reading.Unlock()
	rows, err := records.Replicas(ctx)
	if err == nil {
		r.replace(rows)
	}
	return err
}

func (r *memberList) close() { r.replace(nil) }

func (r *memberList) replace(rows []store.Replica) {
	r.mu.Lock()
	defer r.mu.Unlock()
	peers := make(map[string]*peer, len(rows))
	for _, row := range rows {
		peers[row.ID] = r.peers[row.ID]
		if peers[row.ID] == nil {
			peers[row.ID] = newPeer(row)
		}
	}
	for id, old := range r.peers {
		if peers[id] == nil {
			old.close()
			r.departures.Add(1)
		}
	}
	r.rows, r.peers = rows, peers
}

func (r *memberList) get(id string) *peer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.peers[id]
}

func (r *memberList) idsAt(site string) (ids []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, row := range r.rows {
		if row.Site == site {
			ids = append(ids, row.ID)
		}
	}
	return ids
}
