package solve

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// What a program gets unless told otherwise.
const (
	defaultTimeout  = 5 * time.Second
	defaultMemoryMB = 512
	defaultCPUs     = 0.5
)

// A Runner runs programs, each in a fresh space. Its methods may run at once.
//
// An attempt is one shell operation, with the program on stdin or as the command. So it leaves nothing in the
// workspace, needs no writable disk, and works the same on a server.
type Runner struct {
	Spaces host.Host
	// Options describe each space. Memory defaults to 512 MiB, and CPUs to 0.5.
	Options protocol.SpaceOptions
	// Timeout is for a program and its test together. The default is 5 seconds.
	Timeout time.Duration
	// Preamble runs before each Python program, in its namespace. Joined to the
	// program, it would shift the lines in errors and break "from __future__".
	Preamble string
	// Prepare, if set, puts the input files in each space.
	Prepare func(context.Context, host.Space) error
}

// A Program is code to run, with the test that judges it, if any.
type Program struct {
	// Language defaults to Python.
	Language   protocol.Language
	Code, Test string
}

// Run runs a program exactly as an attempt is run. It passed if the result's
// Problem is empty: it exited with 0, and its test ran to its end. An error is
// one that no other program would fix, such as a missing interpreter.
func (r Runner) Run(ctx context.Context, program Program) (result protocol.Attempt, err error) {
	r = r.withDefaults()
	result.Code = program.Code
	language, marker := languageOf(program.Language), rand.Text()
	operation := protocol.Operation{
		Type: protocol.OpShell, Env: r.Options.Env, Timeout: (r.Timeout + time.Millisecond - 1).Milliseconds(),
	}
	operation.Command, operation.Stdin = language.command(r.Preamble, program.Code, program.Test, marker)
	message := protocol.Message{Operations: []protocol.Operation{operation}}
	if strings.TrimSpace(program.Code) == "" || strings.ContainsRune(program.Code, 0) ||
		len(operation.Command) > protocol.MaxCommandBytes {
		result.Problem = "The program was not run: it is empty, is too long, or holds a NUL character."
		return result, nil
	}

	target, err := r.Spaces.Create(ctx, r.Options)
	if err != nil {
		return result, err
	}
	defer func() {
		discardErr := host.Discard(ctx, target)
		err = cmp.Or(err, discardErr)
	}()
	if r.Prepare != nil {
		if err := r.Prepare(ctx, target); err != nil {
			return result, err
		}
	}
	run, err := target.Run(ctx, message, space.Observer{})
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return result, err
	}
	event, err := outcomeOf(run, language)
	if err != nil {
		return result, err
	}
	if event.Type == protocol.EventPolicyDenied {
		result.Problem = "The program was not run, because the policy forbids it: " + denial(event) + "."
		return result, nil
	}
	result.ExitCode, result.DurationMs, result.Stdout = &event.ExitCode, event.DurationMs, event.Stdout
	result.Stderr, result.Score = cutMarkers(event.Stderr, marker)
	result.Problem = r.explain(event, target.Info().Limits,
		program.Test == "" || strings.Contains(event.Stderr, marker))
	return result, nil
}

func (r Runner) withDefaults() Runner {
	limits := &r.Options.Limits
	limits.MemoryMB, limits.CPUs = cmp.Or(limits.MemoryMB, defaultMemoryMB), cmp.Or(limits.CPUs, defaultCPUs)
	r.Timeout = cmp.Or(r.Timeout, defaultTimeout)
	return r
}

// outcomeOf returns the event that says what the program did, or why none could have run.
func outcomeOf(run protocol.Run, language language) (protocol.Event, error) {
	for _, event := range run.Events {
		reason := cmp.Or(event.Error, event.Message)
		switch {
		case event.Type == protocol.EventApprovalRequired:
		case event.Type == protocol.EventPolicyDenied && (language.interpreter != "" || event.Rule == "shell.enabled"):
			return event, protocol.Errorf(protocol.CodePolicyDenied,
				"the policy lets no %s program run: %s", language.name, denial(event))
		case language.missingFrom(event):
			return event, protocol.Errorf(protocol.CodeValidation,
				"the space's image has no %s; choose an image that does (--image), or another language",
				language.interpreter)
		case reason != "" && !event.OutOfMemory:
			return event, errors.New("run the program: " + reason)
		default:
			return event, nil
		}
	}
	return protocol.Event{}, fmt.Errorf("run the program: run %s ended as %s", run.ID, run.Status)
}

func denial(event protocol.Event) string {
	return strings.TrimSuffix(event.Reason+"; "+event.Suggestion, "; ")
}

// explain says in words why a program failed, and nothing if it did not.
func (r Runner) explain(event protocol.Event, limits protocol.Limits, testEnded bool) (problem string) {
	switch {
	case event.Success && testEnded:
		return ""
	case event.TimedOut:
		problem = fmt.Sprintf("It was stopped at the time limit of %s: it loops for ever, waits, or is too slow.",
			r.Timeout)
	case event.OutOfMemory:
		problem = fmt.Sprintf("It was killed for using more than the memory limit of %d MiB.", limits.MemoryMB)
	case event.DiskFull:
		problem = fmt.Sprintf("It filled the disk, which holds %d MiB.", limits.DiskMB)
	case event.ExitCode != 0:
		problem = fmt.Sprintf("It ended with exit code %d.", event.ExitCode)
	default:
		problem = "It exited before the test had run to its end. The program must not exit early."
	}
	const unreachable = `(?i)network is unreachable|name resolution|name or service ` +
		`not known|could not resolve host|getaddrinfo|ENOTFOUND|unable to connect`
	if hosts := event.BlockedHosts; len(hosts) > 0 {
		problem += " The network is closed to " + tool.Clip(strings.Join(hosts, ", "), 200) + "."
	} else if r.offline() && regexp.MustCompile(unreachable).MatchString(event.Stderr) {
		problem += " There is no network here."
	}
	return problem
}

// offline reports whether the spaces surely have no network.
func (r Runner) offline() bool {
	if enabled := r.Options.PolicyOverrides.Network.Enabled; enabled != nil {
		return !*enabled
	}
	return r.allowsNoHost() && len(r.Options.Secrets) == 0
}

// allowsNoHost reports whether the policy surely allows no host by itself, and leaves room for those of secrets.
func (r Runner) allowsNoHost() bool {
	network := r.Options.PolicyOverrides.Network
	return network.Enabled == nil && len(network.AllowedDomains) == 0 &&
		cmp.Or(r.Options.Policy, "standard") == "standard"
}
