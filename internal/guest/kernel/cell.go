//go:build linux

package kernel

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A cell is interrupted several times, since a kernel ignores an interrupt that
// comes just before the cell begins. After the last one its kernel is killed.
const (
	interrupts    = 3
	interruptWait = time.Second
)

// replyWait is how long an idle kernel's reply may lag before the kernel is asked whether one will come.
const replyWait = 250 * time.Millisecond

// An execution gathers what a kernel says about one cell.
type execution struct {
	end            wire.CellEnd
	stream         *wire.Stream
	stdout, stderr io.Writer
	exception      *wire.Exception
	replied, idle  bool
}

func (k *kernel) run(ctx context.Context, cell wire.Cell, stream *wire.Stream, oomKills func() uint64) wire.CellEnd {
	e := &execution{
		end: wire.CellEnd{Kernel: k.name}, stream: stream,
		stdout: stream.Writer(wire.KindData), stderr: stream.Writer(wire.KindStderr),
	}
	if ctx.Err() != nil || stream.Send(wire.KindItem, nil) != nil {
		return e.end
	}
	// A runner prints to its pipes, not through iopub. The output of subprocesses and C code then keeps its order,
	// and a slow reader slows the cell instead of filling the kernel's memory. Other kernels publish their output,
	// and may echo it to the pipes.
	if k.spec.isRunner() {
		k.stdout.redirect(e.stdout)
		k.stderr.redirect(e.stderr)
		defer k.stdout.redirect(io.Discard)
		defer k.stderr.redirect(io.Discard)
	}
	box := k.newInbox()
	defer close(box.closed)
	killsBefore, began := oomKills(), time.Now()
	err := k.shell.request(box.id, "execute_request", map[string]any{
		"code": cell.Code, "silent": false, "store_history": true,
		"user_expressions": map[string]any{}, "allow_stdin": false, "stop_on_error": false,
	})
	loss := "stopped taking cells"
	if err == nil {
		loss = k.follow(ctx, e, box, cell.Timeout)
	}
	e.end.Duration, e.end.Lost = time.Since(began), loss != ""
	e.end.OutOfMemory = oomKills() > killsBefore && (e.end.Lost || e.exception != nil)
	if e.end.Lost {
		k.kill()
		if e.end.OutOfMemory {
			loss = "ran out of memory (limits.memoryMb)"
		}
		e.exception = &wire.Exception{
			Name:  "KernelDied",
			Value: "the kernel " + loss + "; its variables and imports are lost, and the next cell starts a new one",
		}
	}
	if e.end.TimedOut && k.lostThreads {
		k.stderr.drain()
		_, _ = io.WriteString(e.stderr, lostThreadsNote)
	}
	if e.exception != nil {
		e.send(wire.CellItem{Exception: e.exception})
	}
	return e.end
}

// follow returns when the cell has ended. If its kernel cannot go on, loss says why.
func (k *kernel) follow(ctx context.Context, e *execution, box *inbox, timeout time.Duration) (loss string) {
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	cancelled, sent := ctx.Done(), 0
	var lagging <-chan time.Time
	// An interrupt may cost the reply.
	for !e.idle || !e.replied && sent == 0 {
		select {
		case m := <-box.messages:
			// What was printed before a message goes to the host before it.
			k.stdout.drain()
			k.stderr.drain()
			e.handle(m)
			if m.wantsAck && k.shell.request("ack", "ack", map[string]any{}) != nil {
				return "stopped taking messages"
			}
			if e.idle && !e.replied && lagging == nil {
				lagging = time.After(replyWait)
			}
			continue
		case <-lagging:
			_ = k.shell.request(box.id, "kernel_info_request", map[string]any{}) // the timeout still applies
			continue
		case <-k.process.Done():
			if k.stopped.Load() {
				return "was stopped"
			}
			return fmt.Sprint("ended with code ", k.process.ExitCode())
		case <-cancelled:
		case <-timer.C:
			e.end.TimedOut = e.end.TimedOut || sent == 0
		}
		if sent == interrupts {
			return "was killed, since an interrupt did not end the cell"
		}
		cancelled, sent = nil, sent+1
		k.interrupt()
		timer.Reset(interruptWait)
	}
	return ""
}

func (k *kernel) interrupt() {
	if k.spec.InterruptMode == "message" && k.control != nil {
		// The kernel is killed if this has no effect.
		_ = k.control.request("interrupt", "interrupt_request", map[string]any{})
	} else {
		k.process.Signal(unix.SIGINT)
	}
	if k.spec.runtime != "" {
		k.wakeWatchdog()
	}
	// In a cell that awaits, ipykernel acts on an interrupt only once something wakes its event loop.
	if !k.spec.isRunner() {
		_ = k.shell.request("wake", "kernel_info_request", map[string]any{})
	}
}

// handle ignores failures to send, since a host that has hung up cancels the cell.
func (e *execution) handle(m message) {
	switch m.kind {
	case "status":
		e.idle = e.idle || m.State == "idle"
	case "stream":
		out := e.stdout
		if m.Name == "stderr" {
			out = e.stderr
		}
		_, _ = io.WriteString(out, m.Text)
		e.end.Truncated = e.end.Truncated || m.unreadable
	case "execute_result", "display_data", "update_display_data":
		e.sendResult(m)
	case "clear_output":
		e.send(wire.CellItem{Clear: true, Wait: m.Wait})
	case "error":
		e.fail(m)
	case "execute_reply":
		e.replied = true
		if m.Status == "ok" {
			e.exception = nil // the cell only showed a traceback
		} else if e.exception == nil {
			e.fail(m)
		}
	case "kernel_info_reply": // replies keep their order, so the cell's will not come
		if !e.replied && e.exception == nil {
			e.fail(message{
				Evalue: "the kernel failed as it answered the cell, " +
					"as it does if the cell closes stdout or stderr; its state is kept",
			})
		}
		e.replied = true
	}
}

func (e *execution) sendResult(m message) {
	e.end.Truncated = e.end.Truncated || m.unreadable
	if !m.unreadable && len(bytes.Trim(m.Data, "{} \t\r\n")) > 0 {
		e.send(wire.CellItem{
			Result: m.Data, ID: m.Transient.DisplayID,
			Main: m.kind == "execute_result", Update: m.kind == "update_display_data",
		})
	}
}

// send leaves the limits on results to the host, which knows how many it has kept.
func (e *execution) send(item wire.CellItem) {
	encoder := json.NewEncoder(e.stream.Writer(wire.KindItem))
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(item)
}

func (e *execution) fail(m message) {
	if m.Ename == "" {
		m.Ename = "Error"
	}
	if m.unreadable {
		m.Evalue = "the exception is too large to show"
	}
	var truncated bool
	e.exception, truncated = m.exception()
	e.end.Truncated = e.end.Truncated || truncated || m.unreadable
}
