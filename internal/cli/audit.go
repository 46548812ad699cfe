package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/protocol"
)

// maxTargetWidth keeps one long script from stretching every row of the table.
const maxTargetWidth = 80

func (a *app) auditCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "audit [flags] SPACE",
		Short:   "Show a space's decisions, approvals and connections, newest first",
		Example: "  spaces audit $id --kind connection --status denied",
		Args:    argsBetween(1, 1),
	}
	kind := command.Flags().String("kind", "",
		"only entries of this `kind`: decision, approval, connection, capability or policy")
	outcome := command.Flags().String("status", "",
		"only entries with this `outcome`: allowed, denied, asked, approved or failed")
	var limit int
	parsedFlag(command.Flags(), &limit, config.ParseCount, "limit",
		"show at most this `number` of entries (default: all)")
	command.RunE = a.onServer(func(ctx context.Context, server *client.Client, args []string) error {
		entries, rows := []protocol.AuditEntry{}, [][]string{{"TIME", "KIND", "OUTCOME", "ACTION", "TARGET", "DETAIL"}}
		for entry, err := range server.ListAudit(ctx, args[0], client.AuditFilter{
			Kind: protocol.AuditKind(*kind), Outcome: protocol.Outcome(*outcome),
		}) {
			if err != nil {
				return err
			}
			entries, rows = append(entries, entry), append(rows, auditRow(entry))
			if len(entries) == limit {
				break
			}
		}
		return a.printResult(entries, rows...)
	})
	return command
}

func auditRow(entry protocol.AuditEntry) []string {
	target := entry.Target
	if letters := []rune(target); len(letters) > maxTargetWidth {
		target = string(letters[:maxTargetWidth-1]) + "…"
	}
	if entry.Repeats > 0 {
		target += fmt.Sprintf(" (%d times)", entry.Repeats+1)
	}
	return []string{
		formatTime(&entry.Timestamp, ""), string(entry.Kind), string(entry.Outcome), entry.Action, target,
		cmp.Or(entry.Reason, entry.Rule, entry.Address),
	}
}
