package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// longestRemoteCommand is the most that a server allows one operation.
	longestRemoteCommand = 10 * time.Minute
	// maxInlineStdin is how much input travels inside a message.
	maxInlineStdin = 1 << 20
)

// A remote is the service of a server.
type remote struct {
	*client.Client
	app *app
}

func (a *app) openRemote() (*remote, error) {
	credentials, err := config.LoadCredentials(config.APIKeyVariable, config.BaseURLVariable)
	if err != nil {
		return nil, badInput{err}
	}
	if credentials.Warning != "" {
		a.note("warning: %s", credentials.Warning)
	}
	server, err := client.New(client.Options{BaseURL: credentials.BaseURL, APIKey: credentials.APIKey, DataDir: a.config.DataDir})
	if err != nil {
		return nil, err
	}
	return &remote{Client: server, app: a}, nil
}

func (r *remote) Close() error { return nil }

// CreateSpace waits for the answer in spite of a signal, to learn what it must destroy.
func (r *remote) CreateSpace(ctx context.Context, options protocol.SpaceOptions) (protocol.Space, error) {
	return r.Client.CreateSpace(context.WithoutCancel(ctx), options)
}

func (r *remote) Run(ctx context.Context, id string, message protocol.Message) (protocol.Run, error) {
	run, err := r.follow(ctx, id, message, nil)
	if err != nil {
		return protocol.Run{}, err
	}
	return run, nil
}

// follow streams a run, and cancels it if it stops following, since a server
// would otherwise carry on.
func (r *remote) follow(ctx context.Context, id string, message protocol.Message, output func(protocol.Output) error) (protocol.Run, error) {
	if ctx.Err() != nil {
		return protocol.Run{}, context.Cause(ctx)
	}
	stream, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	unwatch := func() bool { return false }
	run, err := r.StreamRun(stream, id, message, client.Observer{Output: output, Started: func(string) error {
		unwatch = context.AfterFunc(ctx, hangUp) // only now, when the run's id is known
		return nil
	}})
	unwatch()
	if err != nil && run.ID != "" {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		if _, err := r.CancelRun(ctx, id, run.ID); err != nil {
			r.app.noteCleanup(fmt.Errorf("cancel %s: %w", run.ID, err))
		}
	}
	return run, err
}

// Exec runs the command as a shell operation. That takes its input whole, and no signals.
func (r *remote) Exec(ctx context.Context, id string, command space.Command) (protocol.Event, error) {
	operation := protocol.Operation{Type: protocol.OpShell, Timeout: milliseconds(cmp.Or(command.Timeout, longestRemoteCommand))}
	redirect, err := r.sendStdin(ctx, id, command.Stdin, &operation)
	if err != nil {
		return protocol.Event{}, fmt.Errorf("send standard input: %w", err)
	}
	operation.Command = redirect + "exec"
	for _, word := range command.Argv {
		if !utf8.ValidString(word) {
			return protocol.Event{}, fmt.Errorf("argument %q is not UTF-8, so it cannot be sent to a server", word)
		}
		operation.Command += " '" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	run, err := r.follow(ctx, id, protocol.Message{Operations: []protocol.Operation{operation}}, func(piece protocol.Output) (err error) {
		data, out := []byte(piece.Data), command.Stdout
		if piece.Stream == "stderr" {
			out = command.Stderr
		}
		if piece.DataBase64 != "" {
			data, err = base64.StdEncoding.DecodeString(piece.DataBase64)
		}
		if err == nil {
			_, err = out.Write(data)
		}
		return err
	})
	if err != nil {
		return protocol.Event{}, err
	}
	for _, event := range run.Events {
		if reason := cmp.Or(event.Error, event.Message); reason != "" {
			return event, errors.New(reason)
		}
	}
	if run.Status != protocol.RunCompleted || len(run.Events) == 0 {
		return protocol.Event{}, fmt.Errorf("run %s ended as %s", run.ID, run.Status)
	}
	return run.Events[0], nil
}

// sendStdin puts short text in the operation. Anything else goes to a file in
// the space, and redirect is then the script that reads from it.
func (r *remote) sendStdin(ctx context.Context, id string, stdin io.Reader, operation *protocol.Operation) (redirect string, err error) {
	if stdin == nil {
		return "", nil
	}
	hint := time.AfterFunc(2*time.Second, func() { r.app.note("waiting for the end of standard input; give </dev/null if there is none") })
	defer hint.Stop()
	stdin = cancellable(ctx, stdin)
	head, err := io.ReadAll(io.LimitReader(stdin, maxInlineStdin))
	if err != nil {
		return "", err
	}
	if len(head) < maxInlineStdin && utf8.Valid(head) {
		operation.Stdin = string(head)
		return "", nil
	}
	path := "/tmp/.stdin-" + rand.Text()
	return "exec <" + path + " && rm " + path + " && ", r.WriteFile(ctx, id, path, io.MultiReader(bytes.NewReader(head), stdin))
}

// cancellable returns a reader that stops waiting for source when ctx ends.
func cancellable(ctx context.Context, source io.Reader) io.Reader {
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(context.Cause(ctx)) })
	go func() {
		defer stop()
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	return reader
}
