package quota

import (
	"math"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/agent-spaces/spaces/protocol"
)

// burstSeconds is how many seconds' worth of requests a key may save up.
const burstSeconds = 10

// A RateLimiter is a token bucket for each key's requests. Its methods may run at once.
type RateLimiter struct {
	PerSecond Limit
	// buckets holds a *rate.Limiter for each key that has been seen. Only an operator makes keys.
	buckets sync.Map
}

// Take counts a request, or refuses it. A second later there is room for another.
func (r *RateLimiter) Take(keyID string, admin bool) error {
	if admin || r.PerSecond.Value == 0 || r.bucket(keyID).Allow() || r.PerSecond.waived() {
		return nil
	}
	return protocol.Errorf(protocol.CodeRateLimited,
		"this key is over its limit of %d requests a second (--key-rate); slow down", r.PerSecond.Value)
}

// Refund undoes a Take.
func (r *RateLimiter) Refund(keyID string) {
	if bucket, ok := r.buckets.Load(keyID); ok {
		bucket.(*rate.Limiter).AllowN(time.Now(), -1) // a Reservation cannot be cancelled once it is due
	}
}

func (r *RateLimiter) bucket(keyID string) *rate.Limiter {
	bucket, ok := r.buckets.Load(keyID)
	if !ok {
		burst := min(r.PerSecond.Value, math.MaxInt/burstSeconds) * burstSeconds
		bucket, _ = r.buckets.LoadOrStore(keyID, rate.NewLimiter(rate.Limit(r.PerSecond.Value), burst))
	}
	return bucket.(*rate.Limiter)
}
