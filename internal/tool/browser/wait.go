package browser

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
)

// loadGrace is how long a page that has been parsed gets for its images and its
// scripts' requests. Many pages never finish those.
const loadGrace = 2 * time.Second

// waitForPage waits for any navigation that an action has caused, and follows it to another tab.
func (a *action) waitForPage(ctx context.Context) error {
	for range maxHops {
		err := a.tab.withCause(a.waitUntilIdle())
		opened := a.events.state().opened
		switch {
		case opened != "":
			a.events.note(`a new tab opened, and is now in front; navigating to "back" closes it`)
			err = a.attachOrUnblock(ctx, opened, max(time.Until(a.deadline), responseTimeout))
			if isCommandError(err) || errors.Is(err, errClosed) {
				a.events.markClosed(opened) // as the tab of a download does, it closed at once
				err = a.attachFrontTab(ctx)
			}
		case errors.Is(err, errClosed):
			a.events.note("the tab closed, so an earlier one is in front")
			a.events.markClosed(a.tab.target)
			err = a.attachFrontTab(ctx)
		default:
			return err
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// waitUntilIdle returns once the tab has gone a moment without a change, or its time is up.
func (a *action) waitUntilIdle() error {
	loadCtx, cancel := context.WithDeadline(a.tab.ctx, a.deadline)
	defer cancel()
	var graceEnd time.Time
	for {
		if !a.events.await(loadCtx, func(p pageState) bool { return !p.navigating }) {
			return a.stopLoading()
		}
		before := a.events.state().steps
		if graceEnd.IsZero() {
			graceEnd = time.Now().Add(loadGrace)
		}
		loaded, err := a.waitInPage(graceEnd)
		if err != nil && !isCommandError(err) && !a.events.state().navigating {
			// That error is for a document that has gone.
			return err
		}
		graceCtx, cancel := context.WithDeadline(a.tab.ctx, graceEnd)
		a.events.await(graceCtx, func(p pageState) bool { return p.fetching == 0 || p.navigating || p.opened != "" })
		cancel()
		now := a.events.state()
		switch {
		case now.opened != "":
			return nil
		case now.navigating, err != nil && loadCtx.Err() == nil:
			graceEnd = time.Time{}
		case err != nil:
			return err
		case time.Now().After(graceEnd) || now.steps == before:
			if !loaded || now.fetching > 0 {
				a.events.note("the page is still loading; browser_read shows what comes later")
			}
			return nil
		}
		if loadCtx.Err() != nil && a.events.state().navigating {
			return a.stopLoading()
		}
	}
}

// waitInPage waits in the page itself, and reports whether that has loaded.
func (a *action) waitInPage(graceEnd time.Time) (loaded bool, _ error) {
	ctx, cancel := context.WithTimeoutCause(a.tab.ctx,
		max(time.Until(a.deadline), 0)+loadGrace+2*responseTimeout, errUnresponsive)
	defer cancel()
	top, err := a.topFrame(ctx)
	if err != nil {
		return false, err
	}
	parsing := min(time.Until(a.deadline), a.Timeout/3) // a document may stream for ever
	err = top.call(ctx, &loaded, waitScript, parsing.Milliseconds(), time.Until(graceEnd).Milliseconds())
	return loaded, err
}

// stopLoading stops a navigation, since a tab answers nothing until that ends.
func (a *action) stopLoading() error {
	if err := execute(a.tab.ctx, a.tab.session, page.StopLoading, cdp.Empty{}); err != nil && !isCommandError(err) {
		return err
	}
	return fmt.Errorf("no page arrived within %s, so loading was stopped", a.Timeout)
}

func isCommandError(err error) bool {
	_, is := errors.AsType[*commandError](err)
	return is
}
