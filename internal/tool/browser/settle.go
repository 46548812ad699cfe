package browser

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
)

// linger is how long a page that has been parsed gets for its images and its
// scripts' requests. Many pages never finish those.
const linger = 2 * time.Second

// settle waits for what an action has set off, and follows it to another tab.
func (v *visit) settle(ctx context.Context) error {
	for range maxHops {
		err := v.tab.explain(v.calm())
		switch opened := v.watch.now().opened; {
		case opened != "":
			v.watch.note(`a new tab opened, and is now in front; navigating to "back" closes it`)
			if err = v.enter(ctx, opened, max(time.Until(v.deadline), patience)); isRefusal(err) || errors.Is(err, errClosed) {
				v.watch.forget(opened) // as the tab of a download does, it closed at once
				err = v.enterFront(ctx)
			}
		case errors.Is(err, errClosed):
			v.watch.note("the tab closed, so an earlier one is in front")
			v.watch.forget(v.tab.target)
			err = v.enterFront(ctx)
		default:
			return err
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// calm returns once the tab has gone a moment without a change, or has had its time.
func (v *visit) calm() error {
	arrival, cancel := context.WithDeadline(v.tab.life, v.deadline)
	defer cancel()
	var enough time.Time
	for {
		if !v.watch.await(arrival, func(p progress) bool { return !p.leaving }) {
			return v.giveUp()
		}
		before := v.watch.now().steps
		if enough.IsZero() {
			enough = time.Now().Add(linger)
		}
		loaded, err := v.quiet(enough)
		if err != nil && !isRefusal(err) && !v.watch.now().leaving { // a refusal is of a document that has gone
			return err
		}
		lingering, cancel := context.WithDeadline(v.tab.life, enough)
		v.watch.await(lingering, func(p progress) bool { return p.fetching == 0 || p.leaving || p.opened != "" })
		cancel()
		switch now := v.watch.now(); {
		case now.opened != "":
			return nil
		case now.leaving, err != nil && arrival.Err() == nil:
			enough = time.Time{}
		case err != nil:
			return err
		case time.Now().After(enough) || now.steps == before:
			if !loaded || now.fetching > 0 {
				v.watch.note("the page is still loading; browser_read shows what comes later")
			}
			return nil
		}
		if arrival.Err() != nil && v.watch.now().leaving {
			return v.giveUp()
		}
	}
}

// quiet waits in the page itself, and reports whether that has loaded.
func (v *visit) quiet(enough time.Time) (loaded bool, _ error) {
	ctx, cancel := context.WithTimeoutCause(v.tab.life, max(time.Until(v.deadline), 0)+linger+2*patience, errSilent)
	defer cancel()
	top, err := v.topFrame(ctx)
	if err != nil {
		return false, err
	}
	parsing := min(time.Until(v.deadline), v.Timeout/3) // a document may stream for ever
	err = top.call(ctx, &loaded, waitScript, parsing.Milliseconds(), time.Until(enough).Milliseconds())
	return loaded, err
}

// giveUp stops a navigation, since a tab answers nothing until that ends.
func (v *visit) giveUp() error {
	if err := tell(v.tab.life, v.tab.session, page.StopLoading, cdp.Empty{}); err != nil && !isRefusal(err) {
		return err
	}
	return fmt.Errorf("no page arrived within %s, so loading was stopped", v.Timeout)
}

func isRefusal(err error) bool {
	_, is := errors.AsType[*commandError](err)
	return is
}
