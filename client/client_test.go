package client_test

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

var must = expecttest.Must

func start(t *testing.T) (*client.Client, protocol.Space) {
	t.Helper()
	server := resttest.Start(t)
	c, err := client.New(client.Options{BaseURL: server.URL + "/", APIKey: server.AdminKey})
	must(t, err)
	space, err := c.CreateSpace(t.Context(), protocol.SpaceOptions{
		Name: "test", Metadata: map[string]any{"team": "a b"},
	})
	must(t, err)
	return c, space
}

func shell(command string) protocol.Message {
	return protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, Command: command}}}
}

func wantCode(t *testing.T, err error, code protocol.Code) {
	t.Helper()
	if refusal, ok := errors.AsType[*protocol.Error](err); !ok || refusal.Code != code {
		t.Errorf("got %v, want %s", err, code)
	}
}

func TestASpaceCanBeChangedFoundAndDestroyed(t *testing.T) {
	c, space := start(t)
	ctx := t.Context()
	_, otherErr := c.CreateSpace(ctx, protocol.SpaceOptions{})
	_, updateErr := c.UpdateSpace(ctx, space.ID, protocol.SpaceUpdate{Name: new("renamed")})
	extended, extendErr := c.ExtendSpace(ctx, space.ID, time.Minute)
	must(t, otherErr, updateErr, extendErr)
	if gained := extended.ExpiresAt.Sub(*space.ExpiresAt); gained != time.Minute {
		t.Errorf("the expiry moved by %v", gained)
	}
	if usage, err := c.SpaceUsage(ctx, space.ID); err != nil || !usage.Running || usage.DiskBytes == nil {
		t.Errorf("it uses %+v: %v", usage, err)
	}
	var names []string
	for found, err := range c.ListSpaces(ctx, client.SpaceFilter{Metadata: map[string]string{"team": "a b"}}) {
		must(t, err)
		names = append(names, found.Name)
	}
	if !slices.Equal(names, []string{"renamed"}) {
		t.Errorf("listed %q", names)
	}
	must(t, c.DestroySpace(ctx, space.ID), c.DestroySpace(ctx, space.ID))
	if got, err := c.GetSpace(ctx, space.ID); err != nil || got.Status != protocol.SpaceDestroyed {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err := c.Run(ctx, space.ID, shell("true"))
	wantCode(t, err, protocol.CodeSpaceNotFound)
	_, err = c.GetSpace(ctx, "../runs")
	wantCode(t, err, protocol.CodeSpaceNotFound)
}

func TestAListingYieldsEachRunOnceWhileMoreArrive(t *testing.T) {
	c, space := start(t)
	add := func() string {
		run, err := c.Run(t.Context(), space.ID, protocol.Message{
			Operations: []protocol.Operation{{Type: protocol.OpMessage, Content: "hi"}},
		})
		must(t, err)
		return run.ID
	}
	var want, got []string
	for range 130 {
		want = slices.Insert(want, 0, add())
	}
	for run, err := range c.ListRuns(t.Context(), space.ID, client.RunFilter{}) {
		must(t, err)
		got = append(got, run.ID)
		if len(got) == 1 {
			add()
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %d runs, want %d, newest first", len(got), len(want))
	}
}

func TestAStreamedRunShowsItsOutputAndCanBeCancelled(t *testing.T) {
	c, space := start(t)
	ctx := t.Context()
	var runID, printed string
	var events int
	cancelled := make(chan error, 1)
	run, err := c.StreamRun(ctx, space.ID, shell("printf ready; sleep 20"), client.Observer{
		Started: func(id string) error { runID = id; return nil },
		Event:   func(protocol.Event) error { events++; return nil },
		Output: func(piece protocol.Output) error {
			printed += piece.Data
			go func() {
				_, err := c.CancelRun(ctx, space.ID, runID)
				cancelled <- err
			}()
			return nil
		},
	})
	must(t, err)
	stored, err := c.GetRun(ctx, space.ID, runID)
	must(t, err, <-cancelled)
	if printed != "ready" || events != len(run.Events) || run.ID != runID ||
		run.Status != protocol.RunCancelled || stored.Status != run.Status {
		t.Errorf("printed %q, %d events, run %+v, stored as %s", printed, events, run, stored.Status)
	}
}

func TestAStreamCarriesAnEventOfAnySize(t *testing.T) {
	c, space := start(t)
	run, err := c.StreamRun(t.Context(), space.ID, shell("yes | head -c 900000"), client.Observer{})
	if err != nil || len(run.Events[0].Stdout) != 900000 {
		t.Errorf("got status %s, %v", run.Status, err)
	}
}

func TestAOneShotEchoesItsIDAndABadOneIsRefused(t *testing.T) {
	c, _ := start(t)
	run, err := c.RunOnce(t.Context(), protocol.OneShot{ID: "mine", Message: shell("echo hi")})
	if err != nil || run.InputID != "mine" || run.Events[0].Stdout != "hi\n" {
		t.Errorf("got %+v, %v", run, err)
	}
	_, err = c.RunOnce(t.Context(), protocol.OneShot{Message: shell("")})
	wantCode(t, err, protocol.CodeValidation)
}

func TestFilesKeepTheirNamesAndBytes(t *testing.T) {
	c, space := start(t)
	ctx := t.Context()
	const name, content = "a dir/-表 #1+50%?.txt", "\x00\xff\r\n"
	must(t, c.WriteFile(ctx, space.ID, name, strings.NewReader(content)))

	archive, err := c.ReadTar(ctx, space.ID, "")
	must(t, err)
	packed, err := io.ReadAll(archive)
	must(t, err, archive.Close(), c.WriteTar(ctx, space.ID, "/tmp/copy", bytes.NewReader(packed)))
	if header, err := tar.NewReader(bytes.NewReader(packed)).Next(); err != nil || header.Name != "a dir/" {
		t.Errorf("the archive starts with %+v, %v", header, err)
	}

	file, err := c.ReadFile(ctx, space.ID, "/tmp/copy/"+name)
	must(t, err)
	got, readErr := io.ReadAll(file)
	entries, listErr := c.ListFiles(ctx, space.ID, ".", true)
	must(t, readErr, listErr, file.Close())
	if string(got) != content || len(entries) != 2 || entries[1].Path != name {
		t.Errorf("read %q, listed %+v", got, entries)
	}

	wantCode(t, c.DeleteFile(ctx, space.ID, "a dir", false), protocol.CodeConflict)
	must(t, c.DeleteFile(ctx, space.ID, "a dir", true))
	_, err = c.ReadFile(ctx, space.ID, name)
	wantCode(t, err, protocol.CodeFileNotFound)
	if entries, err := c.ListFiles(ctx, space.ID, "", false); err != nil || len(entries) != 0 {
		t.Errorf("listed %+v, %v", entries, err)
	}
}
