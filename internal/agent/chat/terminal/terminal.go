package terminal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
)

// quietTime is how long the keyboard must rest before a question shows.
const quietTime = 250 * time.Millisecond

// ErrInterrupted is Ctrl-C, at the prompt or at a question.
var ErrInterrupted = errors.New("interrupted")

// A Terminal reads requests and answers. It is in raw mode only while it does,
// so that Ctrl-C and Ctrl-Z are ordinary signals in between. Its methods may run at once.
type Terminal struct {
	screen *Screen
	out    io.Writer
	// free holds a token while nobody reads. The fields below belong to whoever takes it.
	free    chan struct{}
	keys    keyboard
	history term.History
	// prompt is the editor of a request that is being typed.
	prompt atomic.Pointer[term.Terminal]
}

// NewTerminal reads keys from in and echoes them on out, once it is opened.
func NewTerminal(in *os.File, out io.Writer, screen *Screen) *Terminal {
	return &Terminal{
		screen: screen, out: out, free: make(chan struct{}, 1),
		keys: keyboard{file: in}, history: term.NewTerminal(nil, "").History,
	}
}

// Open lets reads begin, with earlier requests in the history. restore waits for
// reads, whose contexts must have ended, and leaves the terminal as it was found.
func (t *Terminal) Open(earlier []string) (restore func()) {
	for _, request := range earlier {
		t.history.Add(termtext.Line(toSymbols.Replace(request)))
	}
	t.editor(context.Background(), "").SetBracketedPasteMode(true)
	t.free <- struct{}{}
	return func() {
		<-t.free
		t.editor(context.Background(), "").SetBracketedPasteMode(false)
	}
}

// ReadRequest returns what is typed at the prompt. Ctrl-D is io.EOF.
func (t *Terminal) ReadRequest(ctx context.Context) (request string, err error) {
	err = t.exclusively(ctx, func() error {
		editor := t.editor(ctx, t.screen.paint(Done, "you> "))
		editor.History = withoutBlanks{t.history}
		t.prompt.Store(editor)
		defer t.prompt.Store(nil)
		request, err = t.readLine(editor)
		return err
	})
	return fromSymbols.Replace(request), err
}

// Ask asks a question, of which each line shows as it is. Only keys typed after
// it shows can answer it; earlier ones are kept for the prompt. It never breaks
// into a request that is being typed, but says that it waits.
func (t *Terminal) Ask(ctx context.Context, question string) (yes bool, err error) {
	if editor := t.prompt.Load(); editor != nil {
		fmt.Fprintln(editor,
			t.screen.paint(Warning, "A program in the space waits for an answer. Press Enter to see the question."))
	}
	err = t.exclusively(ctx, func() error {
		t.screen.mu.Lock()
		defer t.screen.mu.Unlock()
		if err := t.awaitQuiet(ctx); err != nil {
			return err
		}
		early := t.keys
		t.keys = keyboard{file: early.file}
		defer func() {
			early.typeahead = append(early.typeahead, t.keys.typeahead...)
			t.keys = early
		}()
		t.screen.midLine = false
		editor := t.editor(ctx, "Allow it? [y/N] ")
		fmt.Fprintf(editor, "\n%s\n", t.screen.paint(Warning, termtext.Block(question)))
		for {
			line, err := t.readLine(editor)
			word := strings.ToLower(strings.TrimSpace(line))
			switch {
			case errors.Is(err, io.EOF), err == nil && (word == "" || word == "n" || word == "no"):
				return nil
			case err != nil:
				return err
			case word == "y" || word == "yes":
				yes = true
				return nil
			}
			fmt.Fprintln(editor, "Please answer y or n.")
		}
	})
	return yes, err
}

func (t *Terminal) awaitQuiet(ctx context.Context) error {
	for ctx.Err() == nil {
		typed, err := t.keys.fill(quietTime)
		if bytes.IndexByte(t.keys.typeahead, ctrlC) >= 0 {
			t.keys = keyboard{file: t.keys.file}
			return ErrInterrupted
		}
		if !typed {
			return err
		}
	}
	return context.Cause(ctx)
}

// exclusively calls read with the terminal to itself, in raw mode.
func (t *Terminal) exclusively(ctx context.Context, read func() error) error {
	select {
	case <-t.free:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { t.free <- struct{}{} }()
	descriptor := int(t.keys.file.Fd())
	before, err := term.MakeRaw(descriptor)
	if err != nil {
		return fmt.Errorf("set up the terminal: %w", err)
	}
	defer term.Restore(descriptor, before) //nolint:errcheck // it fails only for a terminal that is gone
	return read()
}

func (t *Terminal) readLine(editor *term.Terminal) (string, error) {
	line, err := editor.ReadLine()
	if err == nil || errors.Is(err, term.ErrPasteIndicator) {
		return line, nil
	}
	fmt.Fprint(t.out, "\r\n")
	return "", err
}

func (t *Terminal) editor(ctx context.Context, prompt string) *term.Terminal {
	stream := &editorStream{Writer: t.out}
	editor := term.NewTerminal(stream, prompt)
	fitWindow := func() {
		if columns, rows, err := term.GetSize(int(t.keys.file.Fd())); err == nil && columns > 0 {
			_ = editor.SetSize(columns, rows) // it only redraws
		}
	}
	fitWindow()
	stream.next = func() (byte, error) {
		defer fitWindow()
		return t.keys.next(ctx)
	}
	return editor
}

type editorStream struct {
	io.Writer
	next func() (byte, error)
}

func (s *editorStream) Read(p []byte) (int, error) {
	key, err := s.next()
	if err != nil {
		return 0, err
	}
	return copy(p, []byte{key}), nil
}

type withoutBlanks struct{ term.History }

func (h withoutBlanks) Add(entry string) {
	if strings.TrimSpace(entry) != "" {
		h.History.Add(entry)
	}
}
