package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/host/engine"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// A diagnosis is what the doctor found.
type diagnosis struct {
	// OK means that a command ran in a space.
	OK      bool   `json:"ok"`
	Error   string `json:"error,omitempty"`
	Version string `json:"version"`
	DataDir string `json:"dataDir"`
	// Why says how the backend came to be chosen.
	Why string `json:"why,omitempty"`
	// Image is the one that the trial used.
	Image string `json:"image,omitempty"`
	// Traits is nil if no backend could be opened.
	*sandbox.Traits
	WeakLimits bool  `json:"weakLimits"`
	TrialMs    int64 `json:"trialMs,omitempty"`
}

func (a *app) doctorCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Show what this machine can enforce, and how to fix the rest",
		Long: "Start a space, run a command in it, and show which backend is used and why, and\n" +
			"how each limit is enforced. Exits 1 if spaces cannot be isolated here.",
		Args: argsBetween(0, 0),
		RunE: interruptible(func(ctx context.Context, _ []string) error {
			found := diagnosis{Version: version(), DataDir: a.config.DataDir}
			err := a.diagnose(ctx, &found)
			found.OK = err == nil
			if err != nil {
				found.Error = err.Error()
			}
			return errors.Join(err, a.printResult(found, found.rows()...))
		}),
	}
	config.AddFlags(command.Flags(), config.Sandboxes)
	return command
}

func (a *app) diagnose(ctx context.Context, found *diagnosis) error {
	e, err := a.startEngine(ctx, engine.Options{Check: func(e *engine.Engine) error {
		traits := e.Backend.Traits()
		found.Image = cmp.Or(a.config.Image, traits.DefaultImage)
		if found.Image != sandbox.HostImage {
			traits.Toolchains = nil // they are the host image's
		}
		found.Traits, found.WeakLimits = &traits, traits.WeakLimits()
		return nil
	}})
	if err != nil {
		return err
	}
	defer func() { a.noteCleanup(a.stopEngine(e)) }()
	found.Why = e.Why
	if err := e.CheckNetwork(ctx, nil, nil); err != nil {
		return err
	}
	// A first use may build the image, which is no part of the trial's time.
	if _, err := e.Spaces.Images().DefaultID(ctx); err != nil {
		return err
	}
	began := time.Now()
	trial, err := e.Spaces.Scratch(ctx, localUser, protocol.SpaceOptions{})
	if err != nil {
		return err
	}
	var output capture
	event, err := trial.Exec(ctx, space.Command{
		Argv:   []string{"sh", "-c", `echo ok >trial && cat trial`},
		Stdout: &output, Stderr: &output, Timeout: time.Minute,
	})
	text, _ := output.text()
	if err == nil && (!event.Success || text != "ok\n") {
		err = fmt.Errorf("a trial command in a space exited with %d and printed %q", event.ExitCode, text)
	}
	found.TrialMs = time.Since(began).Milliseconds()
	if err == nil && found.WarmStarts {
		found.WhyCold, err = tryWarmStart(ctx, e.Backend, trial)
		found.WarmStarts = found.WhyCold == ""
	}
	return err
}

// tryWarmStart runs Python until it starts warm, or returns why it does not.
func tryWarmStart(ctx context.Context, backend sandbox.Backend, trial space.Space) (whyCold string, err error) {
	const timeout = 20 * time.Second
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		event, err := trial.Exec(ctx, space.Command{Argv: []string{"python3", "-c", ""}, Timeout: time.Minute})
		why := backend.Traits().WhyCold
		switch {
		case err != nil || event.Warm:
			return "", err
		case !event.Success:
			return "the image has no python3 that runs", nil
		case why != "":
			return why, nil
		}
	}
	return fmt.Sprintf("python3 did not start warm within %s", timeout), nil
}

func (d diagnosis) rows() [][]string {
	rows := [][]string{{"version", d.Version}, {"data", d.DataDir}}
	if d.Traits != nil {
		rows = append(rows, []string{"backend", d.Backend}, []string{"why", d.Why}, []string{"isolation", d.Isolation})
		for _, limit := range engine.Limits(*d.Traits) {
			rows = append(rows, []string{
				limit.Name, strings.TrimSuffix(string(limit.Enforcement)+": "+limit.Means, ": "),
			})
			if limit.Fix != "" {
				rows = append(rows, []string{"", "fix: " + limit.Fix})
			}
		}
		rows = append(rows, []string{"image", d.Image})
		for _, name := range slices.Sorted(maps.Keys(d.Toolchains)) {
			rows = append(rows, []string{name, d.Toolchains[name]})
		}
		if d.RootUser {
			rows = append(rows, []string{"sudo", "yes"})
		} else {
			rows = append(rows, []string{"sudo", "no: " + d.WhyNoSudo})
		}
		if !d.WarmStarts {
			rows = append(rows, []string{"warm starts", "no: " + d.WhyCold})
		} else if d.OK {
			rows = append(rows, []string{
				"warm starts", "yes: Python programs are forked from an interpreter that has started",
			})
		}
	}
	if d.WeakLimits && d.Unlimited() {
		rows = append(rows, []string{"serve", "needs --allow-weak-limits"})
	} else if d.WeakLimits {
		rows = append(rows, []string{"serve", "needs --allow-weak-limits to listen beyond loopback"})
	}
	if !d.OK {
		return append(rows, []string{"trial", "failed"})
	}
	return append(rows, []string{"trial", fmt.Sprintf("ok: started a space and ran a command in %d ms", d.TrialMs)})
}
