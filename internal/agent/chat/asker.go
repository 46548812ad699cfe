package chat

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/agent-spaces/spaces/internal/agent/chat/terminal"
	"github.com/agent-spaces/spaces/protocol"
)

// maxHostQuestions bounds the questions about hosts from one request to the next.
const maxHostQuestions = 8

// An Asker asks the user about approvals and hosts, one at a time, and remembers
// the answers about hosts. Its methods may run at once.
//
// It asks about a host at the connection, not at the DNS lookup, which always
// succeeds: resolvers give up within seconds, and no query may leave before a yes.
type Asker struct {
	// ask is nil where nobody can be asked.
	ask      func(ctx context.Context, question string) (yes bool, _ error)
	describe func(protocol.PendingApproval) string
	// asksHosts is set if the space asks this Asker about hosts, which a server's space does not.
	asksHosts bool

	mu sync.Mutex
	// answers holds nil for an allowed host, and otherwise why it is not.
	answers map[string]error
	open    map[string]*question
	// asked counts the hosts that came up since the last request.
	asked          int
	suppressed     bool
	granted, notes []string
	cancelTurn     context.CancelFunc
}

// A question is about one host, for all the connections that wait for it.
type question struct {
	waiting []chan<- error
	cancel  context.CancelFunc
	done    chan struct{}
}

// NewAsker returns an Asker that denies everything if ask is nil. describe formats an approval.
func NewAsker(ask func(context.Context, string) (bool, error), describe func(protocol.PendingApproval) string) *Asker {
	return &Asker{
		ask: ask, describe: describe, answers: map[string]error{}, open: map[string]*question{}, cancelTurn: func() {},
	}
}

// Hosts returns the space.HostAsker for a space that may reach allowed without a question.
func (a *Asker) Hosts(allowed []string) func(host string) <-chan error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asksHosts = true
	for _, host := range allowed {
		a.answers[host] = nil
	}
	return a.askHost
}

// allowed returns the hosts that the user has said yes to.
func (a *Asker) allowed() (hosts []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for host, denial := range a.answers {
		if denial == nil {
			hosts = append(hosts, host)
		}
	}
	slices.Sort(hosts)
	return hosts
}

func (a *Asker) askHost(host string) <-chan error {
	a.mu.Lock()
	defer a.mu.Unlock()
	answer := make(chan error, 1)
	denial, known := a.answers[host]
	switch {
	case known:
		answer <- denial
	case a.open[host] != nil:
		a.open[host].waiting = append(a.open[host].waiting, answer)
	case a.ask == nil:
		a.noteLocked(
			"denied a connection to " + host + ", since piped input cannot be asked; allow it with --allow-net " + host)
		answer <- fmt.Errorf(
			"%s is not an allowed host, and nobody can be asked; the user can allow it with --allow-net %[1]s", host)
	case a.suppressed:
		answer <- fmt.Errorf("the question about %s was cancelled", host)
	case a.asked == maxHostQuestions:
		a.noteLocked(
			fmt.Sprintf("denied further hosts without asking, after %d questions for one request", maxHostQuestions))
		answer <- fmt.Errorf(
			"%s was not asked about, since %d other hosts were; it can be after the user's next request",
			host, maxHostQuestions)
	default:
		ctx, cancel := context.WithCancel(context.Background())
		a.open[host] = &question{waiting: []chan<- error{answer}, cancel: cancel, done: make(chan struct{})}
		a.asked++
		go a.decide(ctx, host)
	}
	return answer
}

func (a *Asker) decide(ctx context.Context, host string) {
	yes, err := a.prompt(ctx, "A program in the space wants to connect to "+host+".")
	a.mu.Lock()
	defer a.mu.Unlock()
	var denial error
	switch {
	case err != nil:
		denial = fmt.Errorf("the question about %s was cancelled", host)
	case yes:
		a.answers[host], a.granted = nil, append(a.granted, host)
	default:
		denial = fmt.Errorf("the user said no to %s; work without it", host)
		a.answers[host] = denial
	}
	q := a.open[host]
	delete(a.open, host)
	for _, answer := range q.waiting {
		answer <- denial
	}
	q.cancel()
	close(q.done)
}

// prompt asks one question. Ctrl-C at a question ends the turn and all other questions.
func (a *Asker) prompt(ctx context.Context, text string) (bool, error) {
	yes, err := a.ask(ctx, text)
	if errors.Is(err, terminal.ErrInterrupted) {
		a.mu.Lock()
		a.cancelTurn()
		a.mu.Unlock()
		a.suppress() // or a program that tries again would bring the question back
	}
	return yes, err
}

func (a *Asker) approve(ctx context.Context, pending protocol.PendingApproval) protocol.Approval {
	answer := protocol.Approval{OperationID: pending.OperationID, Decision: protocol.Denied, Reason: "the user said no"}
	if a.ask == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		hint := "use a terminal, or a --policy that allows it"
		if pending.OperationType == protocol.OpCapability {
			hint = "use a terminal"
		}
		a.noteLocked("denied what needs approval, since piped input cannot be asked; " + hint + ": " + pending.Reason)
		answer.Reason = "nobody can be asked here"
	} else if yes, _ := a.prompt(ctx, a.describe(pending)); yes { // all but a yes denies
		answer.Decision, answer.Reason = protocol.Approved, ""
	}
	return answer
}

// beginTurn allows new questions, and cancels the open ones if ctx ends before end is called.
func (a *Asker) beginTurn(ctx context.Context, cancel context.CancelFunc) (end func() bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.asked, a.suppressed, a.granted, a.cancelTurn = len(a.open), false, nil, cancel
	return context.AfterFunc(ctx, a.cancelAll)
}

func (a *Asker) cancelAll() {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, q := range a.open {
		q.cancel()
	}
}

// suppress cancels the open questions, and allows no more until the next turn.
func (a *Asker) suppress() {
	a.mu.Lock()
	a.suppressed = true
	a.mu.Unlock()
	a.cancelAll()
}

// awaitAnswers waits for the open questions, which may outlive the programs that
// raised them, and returns the hosts that were allowed since the last call.
func (a *Asker) awaitAnswers(ctx context.Context) (granted []string) {
	a.mu.Lock()
	var pending []chan struct{}
	for _, q := range a.open {
		pending = append(pending, q.done)
	}
	a.mu.Unlock()
	for _, done := range pending {
		select {
		case <-done:
		case <-ctx.Done():
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	granted, a.granted = a.granted, nil
	return granted
}

func (a *Asker) noteLocked(note string) {
	if len(a.notes) < maxHostQuestions && !slices.Contains(a.notes, note) {
		a.notes = append(a.notes, note)
	}
}

// takeNotes returns what the user should know of denials since the last call.
func (a *Asker) takeNotes() (notes []string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	notes, a.notes = a.notes, nil
	return notes
}
