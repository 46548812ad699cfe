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
	// uncountedBytes is how much of each reservation is not counted, so that tiny requests take no lock and never wait.
	uncountedBytes = 64 << 10
	// smallSize is the limit of a small reservation: the cost of a run whose one command fills stdout and stderr.
	smallSize = (1+AnswerCopies)*2*protocol.MaxOutputBytes + protocol.MaxOutputBytes
	// floorDivisor gives the part of the budget that a key's small reservations get, whatever else is reserved.
	floorDivisor = 16
	// maxOverdrafts is two, so that one key's idle run cannot stop the other keys.
	maxOverdrafts  = 2
	defaultTimeout = 30 * time.Second
)

// A Kind is what a Reservation is for. Each kind has its own overdrafts, since an MCP call or a repeated
// request keeps its body while it waits for a run's events.
type Kind int

// The kinds.
const (
	Bodies Kind = iota
	Events
	// Urgent is for a brief request that a run may be waiting for.
	Urgent
)

// Memory is a budget of bytes, which callers reserve before they allocate. A key may reserve half of what
// other keys leave, or three quarters with small reservations. Small ones also have a guaranteed minimum, so
// that large, long-lived ones never block them.
//
// Reservations grow as data arrives, so many could deadlock, each with a part and waiting for the rest. To
// prevent that, one reservation of a key at a time may overdraw the budget, and then never waits. That also
// lets through a request that is larger than the budget.
//
// Its methods may run at once.
type Memory struct {
	// Total is zero for no limit.
	Total int64
	// Timeout is how long Reserve waits while no other request of its key is granted. The default is 30 seconds.
	Timeout time.Duration

	mu   sync.Mutex
	used int64
	// held is the bytes of each key, and heldSmall the part of that in small reservations.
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

// Open returns an empty reservation, which lasts until Release. It is nil if there is no limit.
func (m *Memory) Open(keyID string, kind Kind) *Reservation {
	if m == nil || m.Total == 0 {
		return nil
	}
	r := &Reservation{memory: m, keyID: keyID, kind: kind}
	r.refs.Store(1)
	return r
}

// Stats returns how many bytes are counted, and how many reservations wait for more.
func (m *Memory) Stats() (used int64, waiting int) {
	if m == nil {
		return 0, 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.used, len(m.queue)
}

type reservationKey struct{}

// WithReservation returns a context under which all that is read into memory is counted in r.
func WithReservation(ctx context.Context, r *Reservation) context.Context {
	return context.WithValue(ctx, reservationKey{}, r)
}

// ReservationFrom returns the reservation that WithReservation was given, or nil.
func ReservationFrom(ctx context.Context) *Reservation {
	r, _ := ctx.Value(reservationKey{}).(*Reservation)
	return r
}

// Size returns how many bytes are reserved.
func (r *Reservation) Size() int64 {
	if r == nil {
		return 0
	}
	return r.size.Load()
}

// Retain adds a reference, which takes one more Release. It returns false if the last was already released.
func (r *Reservation) Retain() bool {
	for r != nil {
		refs := r.refs.Load()
		if refs == 0 || r.refs.CompareAndSwap(refs, refs+1) {
			return refs > 0
		}
	}
	return false
}

// Release undoes Open or Retain. After the last one, the reservation counts nothing.
func (r *Reservation) Release() {
	if r != nil && r.refs.Add(-1) == 0 {
		r.Shrink(0)
	}
}

// Shrink frees what is reserved beyond size.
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

// BlocksOthers reports whether this reservation takes up memory while a request waits, either of its own key
// or of a key that has less.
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

// shortfall is how much more the memory must count. It is negative after the reservation has shrunk.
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
		"large requests and outputs fill this key's share of the server's %d MiB for them (--request-memory); "+
			"let one end, or try again later", m.Total>>20)
}

// dequeue cancels a request for n bytes, and reports false if it has just been granted.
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

// fitsLocked reports whether n more bytes for a reservation are within its key's share.
func (m *Memory) fitsLocked(r *Reservation, n int64) bool {
	held := m.held[r.keyID]
	left := m.Total - (m.used - held)
	if r.size.Load() <= smallSize {
		return held+n <= left/4*3 || m.heldSmall[r.keyID]+n <= m.Total/floorDivisor
	}
	return held+n <= left/2
}

// tryLocked charges a reservation's shortfall, if that fits or it may overdraw.
func (m *Memory) tryLocked(r *Reservation) bool {
	n := r.shortfall()
	if n > 0 && !m.fitsLocked(r, n) && !slices.Contains(m.overdrafts, r) {
		others := 0
		for _, other := range m.overdrafts {
			if other.kind != r.kind {
				continue
			}
			others++
			if others == maxOverdrafts || other.keyID == r.keyID {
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
	m.held[r.keyID] += n
	if m.held[r.keyID] == 0 {
		delete(m.held, r.keyID)
		delete(m.heldSmall, r.keyID)
	}
}

// grantLocked ends the overdrafts that are paid back, and serves the queue.
func (m *Memory) grantLocked() {
	m.overdrafts = slices.DeleteFunc(m.overdrafts, func(r *Reservation) bool {
		return r.charged.Load() == 0 || m.fitsLocked(r, 0)
	})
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
