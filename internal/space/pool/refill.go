package pool

import (
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/parallel"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// maintain refills the pool, one sandbox at a time, until the pool closes.
func (p *Pool) maintain() {
	inspect := time.NewTicker(checkInterval)
	defer inspect.Stop()
	retry, synced := firstRetry, time.Now()
	for p.life.Err() == nil {
		if time.Since(synced) > checkInterval/2 {
			p.syncDefault()
			synced = time.Now()
		}
		emptiest, isDefault, err := p.refill()
		switch {
		case emptiest == nil:
			select {
			case <-p.life.Done():
			case <-p.wake:
			case <-inspect.C:
			}
		case err == nil:
			retry = firstRetry
		case p.life.Err() == nil:
			p.Log.Warn("cannot start a sandbox for the pool", "image", emptiest.spec.Image, "error", err)
			if isDefault {
				p.sleep(retry)
				retry = min(2*retry, lastRetry)
			}
		}
	}
}

// refill adds a sandbox to the bucket that needs one most, if any does.
func (p *Pool) refill() (emptiest *bucket, isDefault bool, err error) {
	p.maintaining.Lock()
	defer p.maintaining.Unlock()
	p.evict(func(each *bucket) bool { return each != p.buckets[0] && time.Since(each.lastUsed) > recentFor })
	emptiest = p.emptiest()
	if emptiest == nil {
		return nil, false, nil
	}
	fresh, err := p.Start(p.life, emptiest.spec)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		emptiest.ready = append(emptiest.ready, fresh)
	} else {
		emptiest.lastUsed = time.Time{} // any but the default spec is given up
	}
	return emptiest, emptiest == p.buckets[0], err
}

// syncDefault brings the default bucket into line with the default image, which any
// process may pull anew or remove, and with the number of replicas.
func (p *Pool) syncDefault() {
	p.maintaining.Lock()
	defer p.maintaining.Unlock()
	spec, err := p.DefaultSpec(p.life)
	if err != nil && protocol.CodeOf(err) != protocol.CodeImageNotFound {
		return // the backend may answer next time
	}
	p.mu.Lock()
	old := p.buckets[0]
	if old.spec != spec {
		next := &bucket{spec: spec}
		if known := p.bucketLocked(spec); known != nil {
			next, p.buckets = known, slices.DeleteFunc(p.buckets, func(each *bucket) bool { return each == known })
		}
		p.buckets = slices.Insert(p.buckets, 0, next)
	}
	if spec != (sandbox.Spec{}) {
		p.buckets[0].target = p.Share()
	}
	p.mu.Unlock()
	p.evict(func(each *bucket) bool { return each.spec.Image == old.spec.Image && each.spec.Image != spec.Image })
}

// Drop stops the unused sandboxes of an image.
func (p *Pool) Drop(imageID string) {
	p.maintaining.Lock()
	defer p.maintaining.Unlock()
	p.evict(func(each *bucket) bool { return each.spec.Image == imageID })
}

// evict stops the sandboxes that are dead or too many, and removes the stale
// buckets. An empty one takes the default's place. The caller holds maintaining.
func (p *Pool) evict(stale func(*bucket) bool) {
	var unwanted []Sandbox
	var kept []*bucket
	p.mu.Lock()
	for i, each := range p.buckets {
		gone, room := stale(each), each.target
		each.ready = slices.DeleteFunc(each.ready, func(fresh Sandbox) bool {
			keep := !gone && room > 0 && sandbox.Connected(fresh.Sandbox)
			if keep {
				room--
			} else {
				unwanted = append(unwanted, fresh)
			}
			return !keep
		})
		if !gone {
			kept = append(kept, each)
		} else if i == 0 {
			kept = append(kept, &bucket{})
		}
	}
	p.buckets = kept
	p.mu.Unlock()
	if err := parallel.Each(unwanted, Sandbox.stop); err != nil {
		p.Log.Error("cannot stop a pooled sandbox", "error", err)
	}
}

// emptiest returns the emptiest bucket that may be refilled now, or nil.
func (p *Pool) emptiest() (emptiest *bucket) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.buckets {
		due := each.low() || p.deferrals == 0 && len(each.ready) < each.target
		if due && (emptiest == nil || len(each.ready) < len(emptiest.ready)) {
			emptiest = each
		}
	}
	return emptiest
}
