package space

import (
	"slices"
	"time"
)

const (
	firstRetry = time.Second
	lastRetry  = time.Minute
)

// maintain refills the pool, one sandbox at a time, until the pool closes.
func (p *pool) maintain() {
	inspect := time.NewTicker(inspectEvery)
	defer inspect.Stop()
	retry := firstRetry
	for p.life.Err() == nil {
		if err := stopAll(p.weed(), unused.stop); err != nil {
			p.log.Error("cannot stop a pooled sandbox", "error", err)
		}
		wanting := p.neediest()
		if wanting == nil {
			select {
			case <-p.life.Done():
			case <-p.wake:
			case <-inspect.C:
			}
			continue
		}
		fresh, err := p.start(p.life, wanting.spec)
		p.mu.Lock()
		standard := wanting == p.shelves[0]
		if err == nil {
			wanting.ready, retry = append(wanting.ready, fresh), firstRetry
		} else {
			wanting.asked = time.Time{} // any but the default spec is given up
		}
		p.mu.Unlock()
		if err != nil && p.life.Err() == nil {
			p.log.Warn("cannot start a sandbox for the pool", "image", wanting.spec.Image, "error", err)
			if standard {
				p.pause(retry)
				retry = min(2*retry, lastRetry)
			}
		}
	}
}

// weed takes out the sandboxes whose guest has died, and the shelves that
// nobody has asked for lately.
func (p *pool) weed() (unwanted []unused) {
	p.mu.Lock()
	defer p.mu.Unlock()
	standard := p.shelves[0]
	p.shelves = slices.DeleteFunc(p.shelves, func(each *shelf) bool {
		stale := each != standard && time.Since(each.asked) > recentFor
		each.ready = slices.DeleteFunc(each.ready, func(fresh unused) bool {
			keep := !stale && alive(fresh.sandbox)
			if !keep {
				unwanted = append(unwanted, fresh)
			}
			return !keep
		})
		return stale
	})
	return unwanted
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
