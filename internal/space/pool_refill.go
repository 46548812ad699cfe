package space

import (
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// maintain refills the pool, one sandbox at a time, until the pool closes.
func (p *pool) maintain() {
	inspect := time.NewTicker(inspectEvery)
	defer inspect.Stop()
	retry, followed := firstRetry, time.Now()
	for p.life.Err() == nil {
		if time.Since(followed) > inspectEvery/2 {
			p.follow()
			followed = time.Now()
		}
		switch wanting, standard, err := p.refill(); {
		case wanting == nil:
			select {
			case <-p.life.Done():
			case <-p.wake:
			case <-inspect.C:
			}
		case err == nil:
			retry = firstRetry
		case p.life.Err() == nil:
			p.log.Warn("cannot start a sandbox for the pool", "image", wanting.spec.Image, "error", err)
			if standard {
				p.pause(retry)
				retry = min(2*retry, lastRetry)
			}
		}
	}
}

// refill adds a sandbox to the shelf that needs one most, if any does.
func (p *pool) refill() (wanting *shelf, standard bool, err error) {
	p.tending.Lock()
	defer p.tending.Unlock()
	p.weed(func(each *shelf) bool { return each != p.shelves[0] && time.Since(each.asked) > recentFor })
	if wanting = p.neediest(); wanting == nil {
		return nil, false, nil
	}
	fresh, err := p.start(p.life, wanting.spec)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil {
		wanting.ready = append(wanting.ready, fresh)
	} else {
		wanting.asked = time.Time{} // any but the default spec is given up
	}
	return wanting, wanting == p.shelves[0], err
}

// follow brings the default shelf into line with the default image, which any
// process may pull anew or remove, and with the number of replicas.
func (p *pool) follow() {
	p.tending.Lock()
	defer p.tending.Unlock()
	spec, err := p.usual(p.life)
	if err != nil && protocol.CodeOf(err) != protocol.CodeImageNotFound {
		return // the backend may answer next time
	}
	p.mu.Lock()
	old := p.shelves[0]
	if old.spec != spec {
		next := &shelf{spec: spec}
		if known := p.shelfLocked(spec); known != nil {
			next, p.shelves = known, slices.DeleteFunc(p.shelves, func(each *shelf) bool { return each == known })
		}
		p.shelves = slices.Insert(p.shelves, 0, next)
	}
	if spec != (sandbox.Spec{}) {
		p.shelves[0].target = p.share()
	}
	p.mu.Unlock()
	p.weed(func(each *shelf) bool { return each.spec.Image == old.spec.Image && each.spec.Image != spec.Image })
}

// drop stops the unused sandboxes of an image.
func (p *pool) drop(imageID string) {
	p.tending.Lock()
	defer p.tending.Unlock()
	p.weed(func(each *shelf) bool { return each.spec.Image == imageID })
}

// weed stops the sandboxes that are dead or too many, and does away with the stale
// shelves. An empty one takes the default's place. The caller holds tending.
func (p *pool) weed(stale func(*shelf) bool) {
	var unwanted []unused
	var kept []*shelf
	p.mu.Lock()
	for i, each := range p.shelves {
		gone, room := stale(each), each.target
		each.ready = slices.DeleteFunc(each.ready, func(fresh unused) bool {
			keep := !gone && room > 0 && alive(fresh.sandbox)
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
			kept = append(kept, &shelf{})
		}
	}
	p.shelves = kept
	p.mu.Unlock()
	if err := inParallel(unwanted, unused.stop); err != nil {
		p.log.Error("cannot stop a pooled sandbox", "error", err)
	}
}

// neediest returns the emptiest shelf that may be refilled now, or nil.
func (p *pool) neediest() (wanting *shelf) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, each := range p.shelves {
		due := each.low() || p.holds == 0 && len(each.ready) < each.target
		if due && (wanting == nil || len(each.ready) < len(wanting.ready)) {
			wanting = each
		}
	}
	return wanting
}
