package cli

import (
	"context"
	"errors"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/agent/chat"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

func (c *chatRun) openConversation(dir datadir.Dir) (*chat.Conversation, error) {
	if !c.flags.set.Changed("resume") {
		return chat.New(dir), nil
	}
	if c.resume == latestChat {
		all := c.listConversations(dir)
		if len(all) == 0 {
			return nil, badInputf("there is no conversation to resume; start one with: spaces chat")
		}
		c.resume = all[0].ID
	}
	conversation, err := chat.Open(dir, c.resume)
	if errors.Is(err, chat.ErrNotFound) {
		err = badInput{err}
	}
	return conversation, err
}

func (a *app) listConversations(dir datadir.Dir) []*chat.Conversation {
	all, err := chat.List(dir)
	if err != nil {
		a.note("warning: %v", err)
	}
	return all
}

// nameConversations replaces the ids of chats' spaces in a conflict, which no command accepts, with those of the chats.
func (a *app) nameConversations(dir datadir.Dir, err error) error {
	conflict, ok := errors.AsType[*protocol.Error](err)
	if !ok || conflict.Code != protocol.CodeConflict {
		return err
	}
	message := conflict.Message
	for _, conversation := range a.listConversations(dir) {
		if id := conversation.Place.Space.ID; id != "" {
			message = strings.ReplaceAll(message, id, "chat "+conversation.ID)
		}
	}
	return protocol.Errorf(conflict.Code, "%s", message)
}

func abbreviate(request string) string {
	return ansi.Truncate(termtext.Line(strings.Join(strings.Fields(request), " ")), 60, "…")
}

// A chatSummary is an entry of what chat ls prints.
type chatSummary struct {
	ID           string    `json:"id"`
	UpdatedAt    time.Time `json:"updatedAt"`
	Requests     int       `json:"requests"`
	FirstRequest string    `json:"firstRequest"`
	// SpaceID is set for a server's space.
	SpaceID string `json:"spaceId,omitempty"`
}

func (a *app) chatListCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "ls", Aliases: []string{"list"}, Short: "List conversations, latest first", Args: argsBetween(0, 0),
	}
	quiet := command.Flags().BoolP("quiet", "q", false, "print ids only")
	command.RunE = func(*cobra.Command, []string) error {
		dir, err := datadir.Open(a.config.DataDir)
		if err != nil {
			return err
		}
		summaries, rows := []chatSummary{}, [][]string{}
		if !*quiet {
			rows = append(rows, []string{"ID", "UPDATED", "REQUESTS", "FIRST REQUEST"})
		}
		for _, conversation := range a.listConversations(dir) {
			requests := conversation.Requests()
			summary := chatSummary{
				ID: conversation.ID, UpdatedAt: conversation.UpdatedAt,
				Requests: len(requests), SpaceID: conversation.Place.RemoteID,
			}
			if len(requests) > 0 {
				summary.FirstRequest = requests[0]
			}
			row := []string{
				summary.ID, formatTime(&summary.UpdatedAt, ""),
				strconv.Itoa(summary.Requests), abbreviate(summary.FirstRequest),
			}
			if *quiet {
				row = row[:1]
			}
			summaries, rows = append(summaries, summary), append(rows, row)
		}
		return a.printResult(summaries, rows...)
	}
	return command
}

func (a *app) chatRemoveCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "rm [flags] ID...",
		Short: "Remove conversations, with their files and plots",
		Args:  argsBetween(1, math.MaxInt),
		RunE: interruptible(func(ctx context.Context, ids []string) error {
			dir, err := datadir.Open(a.config.DataDir)
			if err != nil {
				return err
			}
			return a.forEachSpace("remove", ids, func(id string) error {
				conversation, err := chat.Open(dir, id)
				if err != nil {
					return err
				}
				defer conversation.Close()
				if err := a.removeSpace(ctx, conversation.Place); err != nil {
					return err
				}
				return conversation.Remove()
			})
		}),
	}
}
