package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

func (a *app) approveCommand() *cobra.Command {
	return a.answerCommand("approve", protocol.Approved, "Let the operation that a run waits on go ahead")
}

func (a *app) denyCommand() *cobra.Command {
	return a.answerCommand("deny", protocol.Denied, "Refuse the operation that a run waits on")
}

func (a *app) answerCommand(verb string, decision protocol.Decision, short string) *cobra.Command {
	command := &cobra.Command{
		Use:   verb + " [flags] [SPACE [RUN]]",
		Short: short,
		Long: short + `, and follow the run until it ends or waits again.

SPACE and RUN may be left out where only one run waits. If several do, they are
listed, and none is answered.`,
		Args: argsBetween(0, 2),
	}
	reason := command.Flags().String("reason", "", "`text` for the audit log, and for the agent if it is a denial")
	command.RunE = a.onServer(func(ctx context.Context, server *client.Client, args []string) error {
		waiting, err := waitingRuns(ctx, server, args)
		switch {
		case err != nil:
			return err
		case len(waiting) == 0:
			return errors.New("no run waits for approval")
		case len(waiting) > 1:
			return errors.Join(a.printWaiting(waiting),
				badInputf("%d runs wait; choose one with: spaces %s SPACE RUN", len(waiting), verb))
		}
		run, pending := waiting[0], *waiting[0].PendingApproval
		a.note("answering %s for %s in %s: %s", decision, run.ID, run.SpaceID, describeApproval(pending))
		run, err = server.ResumeRun(ctx, run.SpaceID, run.ID, protocol.Approval{
			OperationID: pending.OperationID, Decision: decision, Reason: *reason,
		})
		if err != nil {
			return err
		}
		if run.PendingApproval != nil {
			a.note("the run waits again: %s", describeApproval(*run.PendingApproval))
		}
		return a.printResult(run, []string{run.ID, string(run.Status)})
	})
	return command
}

// waitingRuns returns the runs that wait, within the space and the run that scope names, if any.
func waitingRuns(ctx context.Context, server *client.Client, scope []string) (waiting []protocol.Run, err error) {
	switch len(scope) {
	case 2:
		run, err := server.GetRun(ctx, scope[0], scope[1])
		if err == nil && run.PendingApproval == nil {
			err = fmt.Errorf("run %s is %s, and waits for no approval", run.ID, run.Status)
		}
		return []protocol.Run{run}, err
	case 1:
		for run, err := range server.ListRuns(ctx, scope[0], client.RunFilter{Status: protocol.RunAwaitingApproval}) {
			if err != nil {
				return nil, err
			}
			if run.PendingApproval != nil {
				waiting = append(waiting, run)
			}
		}
		return waiting, nil
	}
	for space, err := range server.ListSpaces(ctx, client.SpaceFilter{}) {
		if err != nil {
			return nil, err
		}
		runs, err := waitingRuns(ctx, server, []string{space.ID})
		if err != nil && protocol.CodeOf(err) != protocol.CodeSpaceNotFound {
			return nil, err
		}
		waiting = append(waiting, runs...)
	}
	return waiting, nil
}

func (a *app) printWaiting(runs []protocol.Run) error {
	rows := [][]string{{"SPACE", "RUN", "STARTED", "COMMAND"}}
	for _, run := range runs {
		command, _ := run.PendingApproval.Details["command"].(string)
		if code, ok := run.PendingApproval.Details["code"].(string); ok {
			command = code
		}
		rows = append(rows, []string{run.SpaceID, run.ID, formatTime(&run.StartedAt, ""), command})
	}
	return a.printResult(runs, rows...)
}
