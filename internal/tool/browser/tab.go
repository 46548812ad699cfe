package browser

import (
	"context"
	"errors"
	"slices"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"
)

const (
	blank = "about:blank"
	// maxHops bounds a chain of tabs that open each other.
	maxHops = 4
)

// A tab is a page that an action is attached to.
type tab struct {
	session
	target target.ID
	// ctx ends when the tab closes or crashes, since its commands then get no reply.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// remote holds the sessions of the frames that have a process of their own.
	remote map[target.ID]session
}

// tabs returns the open tabs, from the one that was last in front.
func (a *action) tabs(ctx context.Context) (ids []target.ID, _ error) {
	var targets []struct {
		ID   target.ID `json:"id"`
		Type string    `json:"type"`
	}
	if err := fetch(ctx, a.Client, "/json/list", &targets); err != nil {
		return nil, err
	}
	for _, each := range targets {
		if each.Type == "page" && !slices.Contains(a.events.closedTabs(), each.ID) {
			ids = append(ids, each.ID)
		}
	}
	return ids, nil
}

// attachFrontTab attaches to the tab that a person would see.
func (a *action) attachFrontTab(ctx context.Context) error {
	if err := execute(ctx, a.root, target.SetDiscoverTargets,
		target.SetDiscoverTargetsParams{Discover: true}); err != nil {
		return err
	}
	ids, err := a.tabs(ctx)
	if err != nil {
		return err
	}
	if len(ids) > 0 {
		ids[0] = a.popupOver(ctx, ids)
		err = a.attachOrUnblock(ctx, ids[0], responseTimeout)
		if !a.replaceable || !errors.Is(err, errUnresponsive) && !errors.Is(err, errCrashed) {
			return err
		}
	}
	// The old tab goes last, since the browser would end with its only one.
	made, err := query(ctx, a.root, target.CreateTarget, target.CreateTargetParams{URL: blank})
	if err == nil && len(ids) > 0 {
		err = a.closeTab(ctx, ids[0])
	}
	if err != nil {
		return err
	}
	return a.attachOrUnblock(ctx, made.TargetID, defaultTimeout)
}

// popupOver returns the first of tabs, or the window that it has opened. Since
// such a window hides no tab, Chromium may list it behind its opener.
func (a *action) popupOver(ctx context.Context, tabs []target.ID) target.ID {
	front := tabs[0]
	if len(tabs) == 1 {
		return front
	}
	windowOf := func(id target.ID) cdpbrowser.WindowID {
		window, _ := query(ctx, a.root, cdpbrowser.GetWindowForTarget,
			cdpbrowser.GetWindowForTargetParams{TargetID: id})
		return window.WindowID
	}
	all, _ := query(ctx, a.root, target.GetTargets, target.GetTargetsParams{}) // entering a tab reports a lost browser
	for range maxHops {
		popup := slices.IndexFunc(all.TargetInfos, func(each *target.Info) bool {
			return each != nil && each.OpenerID == front && slices.Contains(tabs, each.TargetID) &&
				windowOf(each.TargetID) != windowOf(front)
		})
		if popup < 0 {
			break
		}
		front = all.TargetInfos[popup].TargetID
	}
	return front
}

func (a *action) closeTab(ctx context.Context, id target.ID) error {
	a.events.markClosed(id) // it stays listed for a moment
	return execute(ctx, a.root, target.CloseTarget, target.CloseTargetParams{TargetID: id})
}

// attachOrUnblock attaches to a tab. One that does not answer may be waiting for a
// server, or showing a dialog that opened while nobody was attached.
func (a *action) attachOrUnblock(ctx context.Context, id target.ID, within time.Duration) error {
	err := a.attach(ctx, id, within)
	if !errors.Is(err, errUnresponsive) || ctx.Err() != nil {
		return err
	}
	_ = execute(ctx, a.tab.session, page.StopLoading, cdp.Empty{}) // the next try shows whether it helped
	// DevTools cannot answer such a dialog, but Chromium dismisses it when a tab with no debugger is left.
	err = execute(ctx, a.root, target.DetachFromTarget, target.DetachFromTargetParams{SessionID: a.tab.id})
	if err != nil {
		return err
	}
	cover, err := query(ctx, a.root, target.CreateTarget, target.CreateTargetParams{URL: blank})
	if err == nil {
		err = a.closeTab(ctx, cover.TargetID)
	}
	if err == nil {
		err = a.attach(ctx, id, 2*responseTimeout)
	}
	if err == nil && !a.replaceable {
		a.events.note(
			"the page was slow to respond, so any dialog that it showed was dismissed, and any loading stopped")
	}
	return err
}

func (a *action) attach(ctx context.Context, id target.ID, within time.Duration) error {
	attached, err := a.sessionOf(ctx, id)
	if err != nil {
		return err
	}
	a.tab = &tab{session: attached, target: id, remote: map[target.ID]session{}}
	a.tab.ctx, a.tab.cancel = context.WithCancelCause(attached.ctx)
	a.events.follow(a.tab)
	ctx, cancel := context.WithTimeoutCause(a.tab.ctx, within, errUnresponsive)
	defer cancel()
	for _, step := range []func() error{
		// This tells of an earlier crash.
		func() error { return execute(ctx, attached, inspector.Enable, cdp.Empty{}) },
		func() error { return execute(ctx, attached, page.BringToFront, cdp.Empty{}) },
		func() error { return enableEvents(ctx, attached) },
		func() error {
			return execute(ctx, attached, emulation.SetFocusEmulationEnabled,
				emulation.SetFocusEmulationEnabledParams{Enabled: true})
		},
	} {
		if err := step(); err != nil {
			return a.tab.withCause(err)
		}
	}
	return nil
}

func (a *action) sessionOf(ctx context.Context, id target.ID) (session, error) {
	attached, err := query(ctx, a.root, target.AttachToTarget,
		target.AttachToTargetParams{TargetID: id, Flatten: new(true)})
	return session{a.root.conn, attached.SessionID}, err
}

// enableEvents asks for the events that an eventWatcher needs.
func enableEvents(ctx context.Context, s session) error {
	if err := execute(ctx, s, page.Enable, page.EnableParams{}); err != nil {
		return err
	}
	err := execute(ctx, s, page.SetInterceptFileChooserDialog, page.SetInterceptFileChooserDialogParams{Enabled: true})
	if err != nil {
		return err
	}
	little := new(int64(1)) // no body is ever asked for
	return execute(ctx, s, network.Enable, network.EnableParams{
		MaxTotalBufferSize: little, MaxResourceBufferSize: little, MaxPostDataSize: little,
	})
}

// withCause replaces an error by the reason that the tab closed or crashed, if it has.
func (t *tab) withCause(err error) error {
	if err != nil && t.ctx.Err() != nil {
		return context.Cause(t.ctx)
	}
	return err
}
