package space

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/capability"
	"github.com/agent-spaces/spaces/internal/capability/module"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/protocol"
)

// modules are what a space's guest was last given.
type modules struct {
	// queued is set while a refresh waits for mu.
	queued atomic.Bool

	mu       sync.Mutex
	guest    *guestclient.Client
	listings []*capability.Listing
}

func (sp *space) grants() []string { return sp.record().Capabilities }

// installModules brings a guest's modules up to date. A failure stops no command,
// which may be the one that makes room, and the next tries again.
func (sp *space) installModules(ctx context.Context, client *guestclient.Client) {
	if len(sp.grants()) == 0 {
		return
	}
	sp.service.capabilities.Listings(ctx, sp.keyID, sp.grants()) // any wait comes before the lock
	m := &sp.modules
	m.mu.Lock()
	defer m.mu.Unlock()
	m.queued.Store(false)
	listings := sp.service.capabilities.Listings(ctx, sp.keyID, sp.grants())
	all := make([]protocol.Capability, len(listings))
	for i, name := range sp.grants() {
		if listings[i] == nil && m.listings != nil { // its program may be back
			listings[i] = m.listings[i]
		}
		all[i].Name = name
		if listings[i] != nil {
			all[i] = listings[i].Capability
		}
	}
	if client == m.guest && slices.Equal(listings, m.listings) {
		return
	}
	if err := client.InstallModules(ctx, module.Files(all)); err != nil {
		sp.service.log.Warn("cannot install the modules of capabilities", "space", sp.id, "error", err)
		return
	}
	m.guest, m.listings = client, listings
}

// watchTools refreshes the modules of running spaces as tools change, until the service closes.
func (s *Service) watchTools() {
	for {
		select {
		case <-s.life.Done():
			return
		case <-s.capabilities.Changed():
		}
		for _, sp := range s.spaces.all() {
			if len(sp.grants()) > 0 && sp.awake.Load() && !sp.modules.queued.Swap(true) {
				s.background.Go(sp.refreshModules)
			}
		}
	}
}

func (sp *space) refreshModules() {
	if client, _ := sp.connectedGuest(sp.life); client != nil {
		sp.installModules(sp.life, client)
	} else {
		sp.modules.queued.Store(false)
	}
}
