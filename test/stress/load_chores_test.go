package stress

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"reflect"
	"strings"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// A worker is one client of the load suite. It has one space at a time.
type worker struct {
	*client.Client
	// stranger has another key.
	stranger *client.Client
	ctx      context.Context
	id       string
	// mark is what the file of that name holds in its space, and word is new for each chore.
	mark, word string
	// ruled says that its space has rules for commands, and so no terminals.
	ruled bool
}

// A setback is what a chore panics with when an answer is wrong.
type setback struct{ error }

func (w *worker) try(chore func(*worker)) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			wrong, ok := cause.(setback)
			if !ok {
				panic(cause)
			}
			err = fmt.Errorf("in %s: %w", w.id, wrong.error)
		}
	}()
	w.word = strings.ToLower(rand.Text())
	chore(w)
	return nil
}

func succeed(err error) {
	if err != nil {
		panic(setback{err})
	}
}

func answerOf[T any](value T, err error) T {
	succeed(err)
	return value
}

func wantSame[T any](what string, got, want T) {
	if !reflect.DeepEqual(got, want) {
		succeed(fmt.Errorf("%s: got %.300q, want %.300q", what, fmt.Sprint(got), fmt.Sprint(want)))
	}
}

func printed(run protocol.Run, err error) string {
	succeed(err)
	if !run.Succeeded() {
		succeed(fmt.Errorf("the run failed: %+v", run))
	}
	return run.Events[len(run.Events)-1].Stdout
}

func (w *worker) space() string {
	if w.id == "" {
		w.id, w.mark = answerOf(w.CreateSpace(w.ctx, protocol.SpaceOptions{Metadata: map[string]any{"mark": w.word}})).
			ID, w.word
		succeed(w.WriteFile(w.ctx, w.id, "mark", strings.NewReader(w.mark)))
	}
	return w.id
}

func (w *worker) exec(id, command string) string {
	return printed(w.Run(w.ctx, id, shellMessage(command)))
}

func (w *worker) leave() {
	if w.id != "" {
		succeed(w.DestroySpace(w.ctx, w.id))
		_, err := w.Exec(w.ctx, w.id, "true")
		wantSame("a run in a destroyed space", protocol.CodeOf(err), protocol.CodeSpaceNotFound)
		w.id, w.ruled = "", false
	}
}

// interrupt starts a run that would not end by itself, and calls end once its command runs.
func (w *worker) interrupt(end func(runID string) error) {
	var id string
	run := answerOf(w.StreamRun(w.ctx, w.space(), shellMessage("echo; sleep 600"), client.Observer{
		Started: func(runID string) error { id = runID; return nil },
		Output:  func(protocol.Output) error { return end(id) },
	}))
	wantSame("the run's status", run.Status, protocol.RunCancelled)
}

// startAndHear starts a process, and returns its id and the first line that it prints.
func (w *worker) startAndHear(options protocol.ProcessOptions) (id, line string) {
	id = answerOf(w.StartProcess(w.ctx, w.space(), options)).ID
	heard := errors.New("heard")
	_, err := w.FollowProcess(w.ctx, w.id, id, 0, func(piece protocol.ProcessOutput) error {
		line += piece.Output
		if strings.HasSuffix(line, "\n") {
			return heard
		}
		return nil
	})
	if !errors.Is(err, heard) {
		succeed(fmt.Errorf("the process printed %q, and then: %v", line, err)) //nolint:errorlint // it may be nil
	}
	return id, strings.TrimSpace(line)
}

// chores are the kinds of work. Each checks its answers against what no other client knows.
var chores = map[string]func(*worker){
	"one-shot": func(w *worker) {
		wantSame("the output",
			printed(w.RunOnce(w.ctx, protocol.OneShot{Message: shellMessage("ls; touch used; echo " + w.word)})),
			w.word+"\n")
	},
	"run": func(w *worker) {
		run := answerOf(w.Run(w.ctx, w.space(), shellMessage("cat mark; echo "+w.word)))
		wantSame("the output", printed(run, nil), w.mark+w.word+"\n")
		wantSame("the recorded output", printed(w.GetRun(w.ctx, w.id, run.ID)), w.mark+w.word+"\n")
	},
	"stream": func(w *worker) {
		var pieces strings.Builder
		printed(w.StreamRun(w.ctx, w.space(), shellMessage("yes "+w.word+" | head -n 5000"),
			client.Observer{Output: func(piece protocol.Output) error {
				pieces.WriteString(piece.Data)
				return nil
			}}))
		wantSame("the output", pieces.String(), strings.Repeat(w.word+"\n", 5000))
	},
	"cancel": func(w *worker) {
		w.interrupt(func(runID string) error {
			_, err := w.CancelRun(w.ctx, w.id, runID)
			return err
		})
	},
	"file": func(w *worker) {
		content := make([]byte, mathrand.N(1<<20))
		_, _ = rand.Read(content)
		succeed(w.WriteFile(w.ctx, w.space(), w.word+"/f", bytes.NewReader(content)))
		archive := answerOf(w.ReadTar(w.ctx, w.id, w.word))
		defer archive.Close()
		succeed(w.WriteTar(w.ctx, w.id, w.word+"/copy", bytes.NewReader(answerOf(io.ReadAll(archive)))))
		file := answerOf(w.ReadFile(w.ctx, w.id, w.word+"/copy/f"))
		defer file.Close()
		wantSame("the copy is the same", bytes.Equal(answerOf(io.ReadAll(file)), content), true)
		succeed(w.DeleteFile(w.ctx, w.id, w.word, true))
	},
	"kernel": func(w *worker) {
		cell := func(code string) string {
			return printed(w.Run(w.ctx, w.space(), protocol.Message{
				Operations: []protocol.Operation{{Type: protocol.OpCode, Code: code, Timeout: 120_000}},
			}))
		}
		cell("word = '" + w.word + "'")
		wantSame("the kernel's state", cell("print(word)"), w.word+"\n")
		if mathrand.N(2) == 0 {
			succeed(w.StopKernel(w.ctx, w.id, "default"))
		}
	},
	"process": func(w *worker) {
		id := answerOf(w.StartProcess(w.ctx, w.space(), protocol.ProcessOptions{
			Command: "head -n 1; exit 7", PTY: !w.ruled && mathrand.N(2) == 0,
		})).ID
		attached := answerOf(w.Attach(w.ctx, w.id, id, 0))
		defer attached.Close()
		succeed(attached.Write(w.ctx, []byte(w.word+"\n")))
		var output []byte
		wantSame("the exit code", answerOf(attached.Follow(w.ctx, func(data []byte, _ int64) error {
			output = append(output, data...)
			return nil
		})), 7)
		wantSame("the input came back", bytes.HasPrefix(output, []byte(w.word)), true)
		answerOf(w.DeleteProcess(w.ctx, w.id, id))
	},
	"port": func(w *worker) {
		id, _ := w.startAndHear(protocol.ProcessOptions{Command: "python3 -uS -m http.server --bind 127.0.0.1 8000"})
		for range 3 {
			response := answerOf(w.PortClient(w.id, 8000).Do(
				answerOf(http.NewRequestWithContext(w.ctx, http.MethodGet, "http://space/mark", nil))))
			page, err := io.ReadAll(response.Body)
			succeed(errors.Join(err, response.Body.Close()))
			wantSame("the page", string(page), w.mark)
		}
		answerOf(w.DeleteProcess(w.ctx, w.id, id))
	},
	"approval": func(w *worker) {
		rules := protocol.PolicyOverrides{Shell: protocol.ShellPolicy{ApprovalRequired: []string{"tee"}}}
		answerOf(w.UpdateSpace(w.ctx, w.space(), protocol.SpaceUpdate{PolicyOverrides: rules}))
		w.ruled = true
		run := answerOf(w.Run(w.ctx, w.id, shellMessage("echo "+w.word+" | tee approved")))
		wantSame("the run's status", run.Status, protocol.RunAwaitingApproval)
		if mathrand.N(2) == 0 {
			wantSame("the output", printed(w.ApproveRun(w.ctx, run)), w.word+"\n")
			return
		}
		answerOf(w.DenyRun(w.ctx, run, "no"))
		wantSame("what a denied command wrote", w.exec(w.id, "grep -s "+w.word+" approved; true"), "")
	},
	"snapshot": func(w *worker) {
		answerOf(w.SnapshotSpace(w.ctx, w.space(), w.word))
		run, err := w.RunOnce(w.ctx, protocol.OneShot{
			Message: shellMessage("cat mark"), Space: &protocol.SpaceOptions{Image: w.word},
		})
		wantSame("the snapshot's file", printed(run, err), w.mark)
		succeed(w.RemoveImage(w.ctx, w.word))
	},
	"fork": func(w *worker) {
		fork := answerOf(w.ForkSpace(w.ctx, w.space(), protocol.ForkOptions{}))
		wantSame("the fork's file", w.exec(fork.ID, "cat mark; rm mark"), w.mark)
		succeed(w.DestroySpace(w.ctx, fork.ID))
	},
	"pause": func(w *worker) {
		wantSame("the status", answerOf(w.PauseSpace(w.ctx, w.space())).Status, protocol.SpacePaused)
		wantSame("the file after waking", w.exec(w.id, "cat mark"), w.mark)
	},
	"list": func(w *worker) {
		id := w.space()
		var listed []string
		for space, err := range w.ListSpaces(w.ctx, client.SpaceFilter{Metadata: map[string]string{"mark": w.mark}}) {
			listed = append(listed, answerOf(space, err).ID)
		}
		wantSame("the spaces with its mark", listed, []string{id})
		for run, err := range w.ListRuns(w.ctx, id, client.RunFilter{}) {
			wantSame("a listed run's space", answerOf(run, err).SpaceID, id)
		}
		for _, err := range w.ListAudit(w.ctx, id, client.AuditFilter{}) {
			succeed(err)
		}
		answerOf(w.SpaceUsage(w.ctx, id))
		_, err := w.stranger.GetSpace(w.ctx, id)
		wantSame("another key's look", protocol.CodeOf(err), protocol.CodeSpaceNotFound)
	},
	"destroy": func(w *worker) {
		w.startAndHear(protocol.ProcessOptions{Command: "echo; sleep 600"})
		w.interrupt(func(string) error { return w.DestroySpace(w.ctx, w.id) })
		w.leave()
	},
}
