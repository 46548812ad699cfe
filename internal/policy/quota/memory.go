package quota

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	// uncountedBytes is what each Hold may have uncounted, so that small requests take no lock and never wait.
	uncountedBytes = 64 << 10
	// smallSize is what a run comes to whose one command fills both its streams.
	smallSize = (1+AnswerCopies)*2*protocol.MaxOutputBytes + protocol.MaxOutputBytes
	// floorDivisor gives the part of the budget that a key's ordinary holds may have, whatever else is held.
	floorDivisor = 16
	// maxOverdrafts is two, so that one key's idle run cannot stop the other keys.
	maxOverdrafts  = 2
	defaultTimeout = 30 * time.Second
)

// A Kind is what a Hold is for. Each has its own overdrafts, since a request keeps its body while it waits for events.
type Kind int

// The kinds.
const (
	Bodies Kind = iota
	Events
	// Urgent is for a brief request that a run may be waiting for.
	Urgent
)

// Memory is a budget of bytes. A key may hold half of what other keys leave, and
// three quarters with holds of ordinary size. Those have a floor too, so large ones that stay never stop them.
//
// Holds grow as data arrives, so many could each have a part and wait for the
// rest. To prevent that, one hold of a key at a time may overdraw, and then never
// waits. That also lets through a request that is larger than the budget.
//
// Its methods may run at once.
type Memory struct {
	// Total is zero for no limit.
	Total int64
	// Timeout is how long Reserve waits while none of its key's holds gets its turn. The default is 30 seconds.
	Timeout time.Duration

	mu   sync.Mutex
	used int64
	// held is by key, and ordinary the part of that in holds of ordinary size.
	held, heldSmall map[string]int64
	overdrafts      []*Reservation
	// queue is in order of arrival.
	queue []*waiter
}

type waiter struct {
	reservation *Reservation
	granted     chan struct{}
	// lastProgress is when the queue last moved for its key.
	lastProgress time.Time
}

// A Reservation is one request's or run's part of a Memory. A nil one counts nothing. Its methods may run at once.
type Reservation struct {
	memory *Memory
	keyID  string
	kind   Kind
	size   atomic.Int64
	refs   atomic.Int32
	// charged is how much of size the memory counts. It changes under the memory's mutex.
	charged atomic.Int64
}

// Open returns an empty hold, which lasts until Release. It is nil if there is no limit.
func (m *Memory) Open(keyID string, kind Kind) *Reservation {
	if m == nil || m.Total == 0 {
		return nil
	}
	r := &Reservation{memory: m, keyID: keyID, kind: kind}
	r.refs.Store(1)
	return r
}

// Stats returns how many bytes are counted, and how many holds wait for more.
func (m *Memory) Stats() (used int64, waiting int) {
	if m == nil {
		return 0, 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used, len(m.queue)
}

type reservationKey struct{}

// WithReservation returns a context under which all that is read into memory is counted in h.
func WithReservation(ctx context.Context, r *Reservation) context.Context {
	return context.WithValue(ctx, reservationKey{}, r)
}

// ReservationFrom returns the hold that WithReservation was given, or nil.
func ReservationFrom(ctx context.Context) *Reservation {
	r, _ := ctx.Value(reservationKey{}).(*Reservation)
	return r
}

// Size returns how many bytes the hold has.
func (r *Reservation) Size() int64 {
	if r == nil {
		return 0
	}
	return r.size.Load()
}

// Retain has the hold last until one more Release, unless it has ended, which it reports as false.
func (r *Reservation) Retain() bool {
	for r != nil {
		refs := r.refs.Load()
		if refs == 0 || r.refs.CompareAndSwap(refs, refs+1) {
			return refs > 0
		}
	}
	return false
}

// Release undoes Open or Retain. After the last one, the hold counts nothing.
func (r *Reservation) Release() {
	if r != nil && r.refs.Add(-1) == 0 {
		r.Shrink(0)
	}
}

// Shrink gives back what the hold has beyond size.
func (r *Reservation) Shrink(size int64) {
	if r == nil || r.size.Load() < size {
		return
	}
	if r.size.Swap(size) <= uncountedBytes && r.charged.Load() == 0 {
		return
	}
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	m.chargeLocked(r, min(0, r.shortfall()))
	m.grantLocked()
}

// Grow adds n bytes, and waits for them until ctx ends. It is for work that has begun, and cannot be refused.
func (r *Reservation) Grow(ctx context.Context, n int64) {
	if w := r.request(n); w != nil {
		select {
		case <-w.granted:
		case <-ctx.Done():
			r.memory.dequeue(w, n)
		}
	}
}

// Reserve is Grow with a timeout, after which it returns AT_CAPACITY.
func (r *Reservation) Reserve(ctx context.Context, n int64) error {
	w := r.request(n)
	if w == nil {
		return nil
	}
	m := r.memory
	for left := m.timeLeft(w); left > 0; left = m.timeLeft(w) {
		select {
		case <-w.granted:
			return nil
		case <-ctx.Done():
			m.dequeue(w, n)
			return context.Cause(ctx)
		case <-time.After(left):
		}
	}
	return m.refuse(w, n)
}

// TryReserve is Reserve with no wait, for what is in memory already.
func (r *Reservation) TryReserve(n int64) error {
	if w := r.request(n); w != nil {
		return r.memory.refuse(w, n)
	}
	return nil
}

// BlocksOthers reports whether the hold has a part of the memory while its own key waits, or one that has less.
func (r *Reservation) BlocksOthers() bool {
	if r == nil || r.charged.Load() == 0 {
		return false
	}
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(m.queue, func(w *waiter) bool { return m.held[w.reservation.keyID] <= m.held[r.keyID] })
}

// request adds n bytes, and returns a place in the queue if they cannot be had at once.
func (r *Reservation) request(n int64) *waiter {
	if r == nil || n <= 0 || r.size.Add(n) <= uncountedBytes {
		return nil
	}
	m := r.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.tryLocked(r) {
		return nil
	}
	w := &waiter{reservation: r, granted: make(chan struct{}), lastProgress: time.Now()}
	m.queue = append(m.queue, w)
	return w
}

// shortfall is how much more the memory must count. It is negative after the hold has shrunk.
func (r *Reservation) shortfall() int64 {
	if r.refs.Load() == 0 {
		return -r.charged.Load()
	}
	return max(0, r.size.Load()-uncountedBytes) - r.charged.Load()
}

func (m *Memory) timeLeft(w *waiter) time.Duration {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Until(w.lastProgress.Add(cmp.Or(m.Timeout, defaultTimeout)))
}

func (m *Memory) refuse(w *waiter, n int64) error {
	if !m.dequeue(w, n) {
		return nil
	}
	return protocol.Errorf(protocol.CodeAtCapacity,
		"large requests and outputs fill this key's share of the server's %d MiB for them (--request-memory); let one end, or try again later", m.Total>>20)
}

// dequeue takes back a request for n bytes, and reports false if it has just been granted.
func (m *Memory) dequeue(w *waiter, n int64) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	i := slices.Index(m.queue, w)
	if i >= 0 {
		m.queue = slices.Delete(m.queue, i, i+1)
		w.reservation.size.Add(-n)
	}
	return i >= 0
}

// fitsLocked reports whether n more bytes for a hold are within its key's share.
func (m *Memory) fitsLocked(r *Reservation, n int64) bool {
	held := m.held[r.keyID]
	left := m.Total - (m.used - held)
	if r.size.Load() <= smallSize {
		return held+n <= left/4*3 || m.heldSmall[r.keyID]+n <= m.Total/floorDivisor
	}
	return held+n <= left/2
}

// tryLocked charges a hold's shortfall, if that fits or the hold may overdraw.
func (m *Memory) tryLocked(r *Reservation) bool {
	n := r.shortfall()
	if n > 0 && !m.fitsLocked(r, n) && !slices.Contains(m.overdrafts, r) {
		others := 0
		for _, other := range m.overdrafts {
			if other.kind != r.kind {
				continue
			}
			if others++; others == maxOverdrafts || other.keyID == r.keyID {
				return false
			}
		}
		m.overdrafts = append(m.overdrafts, r)
	}
	m.chargeLocked(r, n)
	return true
}

func (m *Memory) chargeLocked(r *Reservation, n int64) {
	if m.held == nil {
		m.held, m.heldSmall = map[string]int64{}, map[string]int64{}
	}
	ifSmall := func(charged int64) int64 {
		if charged > smallSize {
			return 0
		}
		return charged
	}
	charged := r.charged.Add(n)
	m.used += n
	m.heldSmall[r.keyID] += ifSmall(charged) - ifSmall(charged-n)
	if m.held[r.keyID] += n; m.held[r.keyID] == 0 {
		delete(m.held, r.keyID)
		delete(m.heldSmall, r.keyID)
	}
}

// grantLocked ends the overdrafts that are paid back, and serves the queue.
func (m *Memory) grantLocked() {
	m.overdrafts = slices.DeleteFunc(m.overdrafts, func(r *Reservation) bool { return r.charged.Load() == 0 || m.fitsLocked(r, 0) })
	if len(m.queue) == 0 {
		return
	}
	served, now := map[string]bool{}, time.Now()
	m.queue = slices.DeleteFunc(m.queue, func(w *waiter) bool {
		granted := m.tryLocked(w.reservation)
		if granted {
			served[w.reservation.keyID] = true
			close(w.granted)
		} else if served[w.reservation.keyID] {
			w.lastProgress = now
		}
		return granted
	})
}
