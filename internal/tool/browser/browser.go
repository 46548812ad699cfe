// Package browser drives the Chromium of a space, for a model: each action
// answers with the page as text, in which elements have references.
//
// An action has a DevTools connection of its own, and all state is in the browser,
// so any process may take the next one. What the browser sends is hostile. It
// is bounded in size and time, and names nothing that the host would open.
package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

const (
	// defaultTimeout is how long a page may take to load, and actionGrace how much longer a whole action may take.
	defaultTimeout, actionGrace = 30 * time.Second, time.Minute
	// responseTimeout is how long a tab may take to answer before it counts as blocked.
	responseTimeout = 3 * time.Second
	// maxPart keeps a page from filling a model's context at each step.
	maxPart = 12 << 10
)

var errUnresponsive = errors.New("the page does not respond; try again, or replace it with browser_navigate")

// A Browser takes one action at a time, in the tab that is in front.
type Browser struct {
	// Client sends every request to the DevTools port, whatever its URL.
	Client *http.Client
	// Start returns once that port listens.
	Start func(context.Context) error
	// Refused returns hosts, with or without a port, that the policy denied the space during the action.
	Refused func() []string
	// Timeout is how long to wait for a page. Zero means 30 seconds.
	Timeout time.Duration
	// MaxText is the size in bytes that a report's text should stay under.
	MaxText int
	// Absolute completes a path in the space.
	Absolute func(given string) string
}

// A Report is the result of an action. It comes with an error too, to say what happened until then.
type Report struct {
	Text  string
	Image []byte
	// Refused are the hosts that the page asked for, and that the network policy denied.
	Refused []string
}

// An action is the state of one call, such as Click or Navigate.
type action struct {
	Browser
	root   session
	tab    *tab
	events *eventWatcher
	// deadline ends the waiting for a page.
	deadline time.Time
	// replaceable says that the action has no use for the page that is there.
	replaceable bool
}

// do connects, and calls act.
func (b Browser) do(ctx context.Context, a *action, act func(context.Context) (Report, error)) (Report, error) {
	b.Timeout = cmp.Or(b.Timeout, defaultTimeout)
	b.MaxText = min(cmp.Or(b.MaxText, 2*maxPart), 2*maxPart)
	a.Browser, a.events = b, cmp.Or(a.events, newEventWatcher("", ""))
	endpoint, err := b.endpoint(ctx)
	if err != nil && ctx.Err() == nil {
		err = b.Start(ctx)
		if err == nil {
			endpoint, err = b.endpoint(ctx)
		}
		if err == nil && !a.replaceable {
			a.events.note("the browser was not running, and has been started; any earlier page is gone")
		}
	}
	if err != nil {
		return Report{}, err
	}

	ctx, cancel := context.WithTimeoutCause(ctx, b.Timeout+actionGrace, errUnresponsive)
	defer cancel()
	c, err := dial(ctx, b.Client, endpoint)
	if err != nil {
		return Report{}, err
	}
	a.root = session{conn: c}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		c.listen(func(m message) { a.events.handle(session{c, m.SessionID}, m) })
	}()
	var report Report
	err = a.attachFrontTab(ctx)
	if err == nil {
		a.deadline = time.Now().Add(b.Timeout)
		report, err = act(ctx)
	}
	if err != nil && c.ctx.Err() != nil {
		err = context.Cause(c.ctx)
	}
	c.close()
	<-ended
	report.Refused = a.events.refused(b.Refused)
	report.Text = strings.TrimSpace(report.Text + "\n" + strings.Join(a.events.notes, "\n"))
	return report, err
}

// endpoint returns the path of the browser's WebSocket.
func (b Browser) endpoint(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, defaultTimeout,
		errors.New("the browser does not respond; end it with: pkill -9 chromium"))
	defer cancel()
	var version struct {
		URL string `json:"webSocketDebuggerUrl"`
	}
	if err := fetch(ctx, b.Client, "/json/version", &version); err != nil {
		return "", err
	}
	id := path.Base(version.URL)
	if len(id) > 64 || strings.Trim(id, "0123456789abcdef-") != "" {
		return "", fmt.Errorf("the browser's endpoint %.80q is not one of Chromium's", version.URL)
	}
	return "/devtools/browser/" + id, nil
}
