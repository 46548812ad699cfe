package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/agent-spaces/spaces/internal/store/plainjson"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
)

// note tells the user something on stderr, which is never part of a result.
func (a *app) note(format string, args ...any) {
	lines := strings.Split(strings.TrimSpace(fmt.Sprintf(format, args...)), "\n")
	for i, line := range lines {
		lines[i] = termtext.Line(strings.ReplaceAll(line, "\t", "  "))
	}
	fmt.Fprintln(a.stderr, "spaces:", strings.Join(lines, "\n"))
}

func (a *app) noteSkipped(name, reason string) {
	a.note("skipped %s: %s", termtext.Line(name), termtext.Line(reason))
}

// printJSON prints value on one line.
func (a *app) printJSON(value any) error {
	line, err := plainjson.MarshalLine(value)
	if err != nil {
		return err
	}
	_, err = io.WriteString(pipeWriter{a.stdout}, termtext.JSON(string(line)))
	return err
}

// printResult prints value under --json, and otherwise the rows, in columns.
func (a *app) printResult(value any, rows ...[]string) error {
	if a.json {
		return a.printJSON(value)
	}
	table := tabwriter.NewWriter(pipeWriter{a.stdout}, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = termtext.Line(cell)
		}
		if _, err := fmt.Fprintln(table, strings.Join(cells, "\t")); err != nil {
			return err
		}
	}
	return table.Flush()
}

func formatTime(when *time.Time, otherwise string) string {
	if when == nil {
		return otherwise
	}
	return when.Local().Format(time.DateTime)
}

// A pipeWriter turns EPIPE, as when head has read enough, into the silent exit that SIGPIPE would cause.
type pipeWriter struct{ io.Writer }

func (w pipeWriter) Write(data []byte) (int, error) {
	n, err := w.Writer.Write(data)
	if errors.Is(err, syscall.EPIPE) {
		err = signalExitCode(syscall.SIGPIPE)
	}
	return n, err
}
