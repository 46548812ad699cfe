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

// A tab is a page that a visit is attached to.
type tab struct {
	session
	target target.ID
	// life ends when the tab closes or crashes, since its commands then get no reply.
	life context.Context
	end  context.CancelCauseFunc
	// remote holds the sessions of the frames that have a process of their own.
	remote map[target.ID]session
}

// tabs returns the open tabs, from the one that was last in front.
func (v *visit) tabs(ctx context.Context) (ids []target.ID, _ error) {
	var targets []struct {
		ID   target.ID `json:"id"`
		Type string    `json:"type"`
	}
	if err := fetch(ctx, v.Client, "/json/list", &targets); err != nil {
		return nil, err
	}
	for _, each := range targets {
		if each.Type == "page" && !slices.Contains(v.watch.closedTabs(), each.ID) {
			ids = append(ids, each.ID)
		}
	}
	return ids, nil
}

// enterFront attaches to the tab that a person would see.
func (v *visit) enterFront(ctx context.Context) error {
	if err := tell(ctx, v.root, target.SetDiscoverTargets, target.SetDiscoverTargetsParams{Discover: true}); err != nil {
		return err
	}
	ids, err := v.tabs(ctx)
	if err != nil {
		return err
	}
	if len(ids) > 0 {
		ids[0] = v.popupOver(ctx, ids)
		if err = v.enter(ctx, ids[0], patience); !v.replaceable || !errors.Is(err, errSilent) && !errors.Is(err, errCrashed) {
			return err
		}
	}
	// The old tab goes last, since the browser would end with its only one.
	made, err := ask(ctx, v.root, target.CreateTarget, target.CreateTargetParams{URL: blank})
	if err == nil && len(ids) > 0 {
		err = v.closeTab(ctx, ids[0])
	}
	if err != nil {
		return err
	}
	return v.enter(ctx, made.TargetID, usualTimeout)
}

// popupOver returns the first of tabs, or the window that it has opened. Since
// such a window hides no tab, Chromium may list it behind its opener.
func (v *visit) popupOver(ctx context.Context, tabs []target.ID) target.ID {
	front := tabs[0]
	if len(tabs) == 1 {
		return front
	}
	windowOf := func(id target.ID) cdpbrowser.WindowID {
		window, _ := ask(ctx, v.root, cdpbrowser.GetWindowForTarget, cdpbrowser.GetWindowForTargetParams{TargetID: id})
		return window.WindowID
	}
	all, _ := ask(ctx, v.root, target.GetTargets, target.GetTargetsParams{}) // entering a tab reports a lost browser
	for range maxHops {
		popup := slices.IndexFunc(all.TargetInfos, func(each *target.Info) bool {
			return each != nil && each.OpenerID == front && slices.Contains(tabs, each.TargetID) && windowOf(each.TargetID) != windowOf(front)
		})
		if popup < 0 {
			break
		}
		front = all.TargetInfos[popup].TargetID
	}
	return front
}

func (v *visit) closeTab(ctx context.Context, id target.ID) error {
	v.watch.forget(id) // it stays listed for a moment
	return tell(ctx, v.root, target.CloseTarget, target.CloseTargetParams{TargetID: id})
}

// enter makes a tab the visit's own. One that is silent may be waiting for a
// server, or showing a dialog that opened while nobody was attached.
func (v *visit) enter(ctx context.Context, id target.ID, within time.Duration) error {
	err := v.attach(ctx, id, within)
	if !errors.Is(err, errSilent) || ctx.Err() != nil {
		return err
	}
	_ = tell(ctx, v.tab.session, page.StopLoading, cdp.Empty{}) // the next try shows whether it helped
	// DevTools cannot answer such a dialog, but Chromium dismisses it when a tab with no debugger is left.
	if err := tell(ctx, v.root, target.DetachFromTarget, target.DetachFromTargetParams{SessionID: v.tab.id}); err != nil {
		return err
	}
	cover, err := ask(ctx, v.root, target.CreateTarget, target.CreateTargetParams{URL: blank})
	if err == nil {
		err = v.closeTab(ctx, cover.TargetID)
	}
	if err == nil {
		err = v.attach(ctx, id, 2*patience)
	}
	if err == nil && !v.replaceable {
		v.watch.note("the page was slow to respond, so any dialog that it showed was dismissed, and any loading stopped")
	}
	return err
}

func (v *visit) attach(ctx context.Context, id target.ID, within time.Duration) error {
	attached, err := v.sessionOf(ctx, id)
	if err != nil {
		return err
	}
	v.tab = &tab{session: attached, target: id, remote: map[target.ID]session{}}
	v.tab.life, v.tab.end = context.WithCancelCause(attached.life)
	v.watch.follow(v.tab)
	ctx, cancel := context.WithTimeoutCause(v.tab.life, within, errSilent)
	defer cancel()
	for _, step := range []func() error{
		func() error { return tell(ctx, attached, inspector.Enable, cdp.Empty{}) }, // which tells of an earlier crash
		func() error { return tell(ctx, attached, page.BringToFront, cdp.Empty{}) },
		func() error { return observe(ctx, attached) },
		func() error {
			return tell(ctx, attached, emulation.SetFocusEmulationEnabled, emulation.SetFocusEmulationEnabledParams{Enabled: true})
		},
	} {
		if err := step(); err != nil {
			return v.tab.explain(err)
		}
	}
	return nil
}

func (v *visit) sessionOf(ctx context.Context, id target.ID) (session, error) {
	attached, err := ask(ctx, v.root, target.AttachToTarget, target.AttachToTargetParams{TargetID: id, Flatten: new(true)})
	return session{v.root.conn, attached.SessionID}, err
}

// observe asks for the events that a watch needs.
func observe(ctx context.Context, s session) error {
	if err := tell(ctx, s, page.Enable, page.EnableParams{}); err != nil {
		return err
	}
	if err := tell(ctx, s, page.SetInterceptFileChooserDialog, page.SetInterceptFileChooserDialogParams{Enabled: true}); err != nil {
		return err
	}
	little := new(int64(1)) // no body is ever asked for
	return tell(ctx, s, network.Enable, network.EnableParams{MaxTotalBufferSize: little, MaxResourceBufferSize: little, MaxPostDataSize: little})
}

// explain gives the end of the tab as the cause of an error, if it has ended.
func (t *tab) explain(err error) error {
	if err != nil && t.life.Err() != nil {
		return context.Cause(t.life)
	}
	return err
}
