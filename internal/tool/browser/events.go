package browser

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/dom"
	"github.com/chromedp/cdproto/inspector"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/target"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
)

const (
	// These bound what an eventWatcher keeps of the events, whose number and size the page decides.
	maxNotes, maxHosts, maxRequests, maxID = 6, 16, 1024, 128
	// ignoredID is the id of the commands whose reply nobody waits for.
	ignoredID = 1<<31 - 1
)

// An eventWatcher follows the events of an action, and answers dialogs at once, since they block the page.
type eventWatcher struct {
	// answerPath is the answer as an absolute path, for a page that asks for a file.
	answer, answerPath string
	// changed has a value if an event has come since it was last read.
	changed chan struct{}

	mu  sync.Mutex
	tab *tab
	pageState
	requests map[network.RequestID]request
	// failed holds the hosts of the requests that failed in a way that the policy may have caused.
	failed []failedHost
	closed []target.ID
	notes  []string
}

// pageState is the state of the tab that is followed.
type pageState struct {
	// navigating is set from the start of a navigation until its document replaces the old one.
	navigating bool
	// fetching counts the scripts' open requests, and steps the navigations and those that have ended.
	fetching, steps int
	// status and failure are how the last request for the tab's document ended.
	status  int64
	failure string
	// opened is the newest tab that this one has opened.
	opened target.ID
}

type request struct {
	host, port         string
	document, byScript bool
}

type failedHost struct {
	host, port string
	// certain is set where nothing but the policy causes that failure.
	certain bool
}

func newEventWatcher(answer, answerPath string) *eventWatcher {
	return &eventWatcher{
		answer: answer, answerPath: answerPath,
		changed: make(chan struct{}, 1), requests: map[network.RequestID]request{},
	}
}

func (w *eventWatcher) follow(t *tab) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tab, w.pageState = t, pageState{}
	clear(w.requests)
}

func (w *eventWatcher) state() pageState {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pageState
}

// await reports whether a condition came to hold before ctx ended.
func (w *eventWatcher) await(ctx context.Context, holds func(pageState) bool) bool {
	for !holds(w.state()) {
		select {
		case <-w.changed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

func (w *eventWatcher) markClosed(id target.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = append(w.closed, id)
}

func (w *eventWatcher) closedTabs() []target.ID {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.closed)
}

func (w *eventWatcher) note(format string, arguments ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.noteLocked(format, arguments...)
}

func (w *eventWatcher) noteLocked(format string, arguments ...any) {
	text := "[" + fmt.Sprintf(format, arguments...) + "]"
	if len(w.notes) < maxNotes && !slices.Contains(w.notes, text) {
		w.notes = append(w.notes, text)
	}
}

func (w *eventWatcher) handle(from session, m message) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tab == nil {
		return
	}
	w.handleDialogs(from, m)
	w.handleNetwork(m)
	w.handleTab(m)
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// handleDialogs ignores a failure to send, which ends the connection.
func (w *eventWatcher) handleDialogs(from session, m message) {
	on(m, page.JavascriptDialogOpening, func(e page.EventJavascriptDialogOpening) {
		reply := page.HandleJavaScriptDialogParams{
			Accept: !strings.EqualFold(w.answer, "cancel"), PromptText: cmp.Or(w.answer, e.DefaultPrompt),
		}
		_ = from.post(ignoredID, page.HandleJavaScriptDialog.Method, reply)
		switch {
		case e.Type == page.DialogTypeAlert:
			w.noteLocked("the page showed an alert: %.200q", e.Message)
		case !reply.Accept:
			w.noteLocked("the page asked %.200q, which was cancelled", cmp.Or(e.Message, "Leave?"))
		case e.Type == page.DialogTypePrompt:
			w.noteLocked("the page asked %.200q, and was answered %.80q", e.Message, reply.PromptText)
		default:
			w.noteLocked("the page asked %.200q, which was accepted", cmp.Or(e.Message, "Leave?"))
		}
	})
	on(m, page.FileChooserOpened, func(e page.EventFileChooserOpened) {
		if w.answer == "" || strings.EqualFold(w.answer, "cancel") {
			w.noteLocked("the page asked for a file; to give one, click again with its path as the answer")
			return
		}
		_ = from.post(ignoredID, dom.SetFileInputFiles.Method, dom.SetFileInputFilesParams{
			Files: []string{w.answerPath}, BackendNodeID: e.BackendNodeID,
		})
		w.noteLocked("the page asked for a file, and was given %.200q", w.answerPath)
	})
}

func (w *eventWatcher) isMain(frame cdp.FrameID) bool { return string(frame) == string(w.tab.target) }

func (w *eventWatcher) handleTab(m message) {
	on(m, target.TargetCreated, func(e target.EventTargetCreated) {
		if made := e.TargetInfo; made != nil && made.Type == "page" && made.OpenerID == w.tab.target {
			w.opened = made.TargetID
		}
	})
	on(m, target.DetachedFromTarget, func(e target.EventDetachedFromTarget) {
		if e.SessionID == w.tab.id {
			w.tab.cancel(errClosed)
		}
	})
	if m.SessionID != w.tab.id {
		return
	}
	setNavigating := func(frame cdp.FrameID, navigating bool) {
		if w.isMain(frame) {
			w.navigating, w.steps = navigating, w.steps+1
		}
	}
	on(m, inspector.TargetCrashed, func(inspector.EventTargetCrashed) { w.tab.cancel(errCrashed) })
	on(m, page.FrameStartedNavigating, func(e page.EventFrameStartedNavigating) { setNavigating(e.FrameID, true) })
	on(m, page.FrameStoppedLoading, func(e page.EventFrameStoppedLoading) { setNavigating(e.FrameID, false) })
	on(m, page.NavigatedWithinDocument, func(e page.EventNavigatedWithinDocument) { setNavigating(e.FrameID, false) })
	on(m, page.FrameNavigated, func(e page.EventFrameNavigated) {
		if e.Frame != nil && w.isMain(e.Frame.ID) {
			setNavigating(e.Frame.ID, false)
			// The old document's requests may never be heard of again.
			maps.DeleteFunc(w.requests, func(_ network.RequestID, r request) bool { return r.byScript })
			w.fetching = 0
		}
	})
	if m.Method == "Page.downloadWillBegin" { // the newer event needs the browser's download settings changed
		on(m, cdp.Event[download]{Method: m.Method}, func(e download) {
			w.noteLocked("the browser is downloading %.200q into ~/Downloads", e.SuggestedFilename)
		})
	}
}

type download struct {
	SuggestedFilename string `json:"suggestedFilename"`
}

func (w *eventWatcher) handleNetwork(m message) {
	finish := func(id network.RequestID) {
		if w.requests[id].byScript {
			w.fetching, w.steps = w.fetching-1, w.steps+1
		}
		delete(w.requests, id)
	}
	on(m, network.RequestWillBeSent, func(e network.EventRequestWillBeSent) {
		finish(e.RequestID) // a redirect keeps the id
		if e.Request == nil || len(w.requests) == maxRequests || len(e.RequestID) > maxID {
			return
		}
		r := requestTo(e.Request.URL)
		r.document = e.Type == network.ResourceTypeDocument && w.isMain(e.FrameID)
		r.byScript = e.Type == network.ResourceTypeXHR || e.Type == network.ResourceTypeFetch
		if r.byScript {
			w.fetching++
		}
		w.requests[e.RequestID] = r
		if r.document {
			w.status, w.failure = 0, ""
		}
	})
	on(m, network.ResponseReceived, func(e network.EventResponseReceived) {
		if r := w.requests[e.RequestID]; e.Response != nil {
			if r.document {
				w.status = e.Response.Status
			}
			if e.Response.Status == http.StatusForbidden {
				w.failLocked(r, false)
			}
		}
	})
	on(m, network.LoadingFinished, func(e network.EventLoadingFinished) { finish(e.RequestID) })
	on(m, network.LoadingFailed, func(e network.EventLoadingFailed) {
		r := w.requests[e.RequestID]
		finish(e.RequestID)
		if r.document && e.Canceled {
			w.navigating = false // it was a download or had no content, and the old document stays
		} else if r.document {
			w.failure = e.ErrorText
		}
		// A space's DNS knows every allowed name, and an address is out of reach only while the network is off.
		w.failLocked(r, slices.Contains([]string{
			"net::ERR_NAME_NOT_RESOLVED", "net::ERR_INTERNET_DISCONNECTED", "net::ERR_ADDRESS_UNREACHABLE",
		}, e.ErrorText))
	})
}

// requestTo leaves the host empty if it cannot be one outside the space.
func requestTo(address string) request {
	const longestHost = 260
	parsed, err := url.Parse(address)
	if err != nil || len(parsed.Host) > longestHost || isLocal(parsed.Hostname()) {
		return request{}
	}
	port := cmp.Or(parsed.Port(), map[string]string{"http": "80", "https": "443"}[parsed.Scheme])
	return request{host: strings.Clone(termtext.Line(parsed.Hostname())), port: strings.Clone(port)}
}

// noteFailedURL notes the host of a page that failed before the action began.
func (w *eventWatcher) noteFailedURL(address string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.failLocked(requestTo(address), false)
}

func (w *eventWatcher) failLocked(r request, certain bool) {
	failed := (failedHost{r.host, r.port, certain})
	if r.host != "" && len(w.failed) < maxHosts && !slices.Contains(w.failed, failed) {
		w.failed = append(w.failed, failed)
	}
}

// refused returns the hosts that failed because of the policy, spelt as the
// rules that would allow them. The page cannot tell a refused tunnel from a
// broken one, and the space cannot tell the page's hosts from other programs'.
func (w *eventWatcher) refused(bySpace func() []string) (hosts []string) {
	bySpace = sync.OnceValue(bySpace)
	for _, failed := range w.failed {
		withPort := net.JoinHostPort(failed.host, failed.port)
		rule := withPort
		if failed.port == "80" || failed.port == "443" {
			rule = failed.host
		}
		if (failed.certain || slices.Contains(bySpace(), failed.host) || slices.Contains(bySpace(), withPort)) &&
			!slices.Contains(hosts, rule) {
			hosts = append(hosts, rule)
		}
	}
	return hosts
}
