package space

import (
	"maps"
	"slices"
	"sync"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/protocol"
)

// The service's tables of what is in progress. Each has a lock of its own, which is held over no other call.

// A spaceTable holds the live spaces.
type spaceTable struct {
	// slots are acquired before a space is added, and released when it is removed.
	slots *quota.Slots

	mu   sync.Mutex
	byID map[string]*space
}

func newSpaceTable(quotas Quotas) spaceTable {
	return spaceTable{byID: map[string]*space{}, slots: &quota.Slots{
		Total: quotas.MaxSpaces, Share: quotas.KeyShare,
		What: "live spaces", Flag: "--max-spaces", Advice: "destroy one",
	}}
}

func (t *spaceTable) add(sp *space) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.byID[sp.id] = sp
}

// remove may be repeated.
func (t *spaceTable) remove(sp *space) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[sp.id] == sp {
		delete(t.byID, sp.id)
		t.slots.Release(sp.keyID)
	}
}

// get returns nil for a space that is not live here.
func (t *spaceTable) get(id string) *space {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

// find is get for a space that the caller sees.
func (t *spaceTable) find(caller Caller, id string) *space {
	if sp := t.get(id); sp != nil && caller.Sees(sp.keyID) {
		return sp
	}
	return nil
}

func (t *spaceTable) all() []*space {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Values(t.byID))
}

// filter returns the spaces for which keep is true.
func filter(spaces []*space, keep func(*space) bool) []*space {
	return slices.DeleteFunc(spaces, func(sp *space) bool { return !keep(sp) })
}

// A runTable holds the runs in flight. Answers that race for one approval are in flight together, under one id.
type runTable struct {
	mu       sync.Mutex
	inFlight map[*run]bool
	finished map[protocol.RunStatus]uint64
}

func newRunTable() runTable {
	return runTable{inFlight: map[*run]bool{}, finished: map[protocol.RunStatus]uint64{}}
}

func (t *runTable) add(r *run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.inFlight[r] = true
}

// remove also closes the run's done.
func (t *runTable) remove(r *run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.inFlight, r)
	if r.state.CompletedAt != nil {
		t.finished[r.state.Status]++
	}
	close(r.done)
}

func (t *runTable) where(match func(*run) bool) (found []*run) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for r := range t.inFlight {
		if match(r) {
			found = append(found, r)
		}
	}
	return found
}

func (t *runTable) withID(id string) []*run {
	return t.where(func(r *run) bool { return r.id == id })
}

func (t *runTable) stats() (inFlight int, finished map[protocol.RunStatus]uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.inFlight), maps.Clone(t.finished)
}

// A callGroup counts the calls that Close waits for.
type callGroup struct {
	sync.WaitGroup
	mu sync.Mutex
	// closing is closed when Close begins. No approval can be answered after that.
	closing chan struct{}
}

func newCallGroup() callGroup { return callGroup{closing: make(chan struct{})} }

func (g *callGroup) isClosing() bool {
	select {
	case <-g.closing:
		return true
	default:
		return false
	}
}

func (g *callGroup) add() (done func(), err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isClosing() {
		return nil, errShutdown
	}
	g.Add(1)
	return g.Done, nil
}

// close refuses further calls, and returns a channel that closes when the last is done.
func (g *callGroup) close() <-chan struct{} {
	g.mu.Lock()
	defer g.mu.Unlock()
	close(g.closing)
	idle := make(chan struct{})
	go func() {
		g.Wait()
		close(idle)
	}()
	return idle
}
