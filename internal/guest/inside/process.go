//go:build linux

package inside

import (
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/jobs"
	"github.com/agent-spaces/spaces/internal/guest/procs"
	"github.com/agent-spaces/spaces/internal/guest/wire"
)

func (g *guest) answerProcess(stream *wire.Stream, request wire.Request) (any, error) {
	call := *request.Process
	if request.Method == wire.StartProcess && request.Command != nil {
		return g.startProcess(call, *request.Command)
	}
	if request.Method == wire.ListProcesses {
		for _, job := range slices.Backward(g.jobs.All()) {
			if err := stream.SendJSON(wire.KindItem, job.Info()); err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
	job, err := g.jobs.Find(call.ID)
	if err != nil {
		return nil, err
	}
	switch request.Method {
	case wire.GetProcess:
	case wire.ReadProcess:
		return readProcess(stream, job, call)
	case wire.WriteProcess:
		return job.Write(call.Data, call.Close)
	case wire.DeleteProcess:
		g.jobs.Delete(job)
	case wire.SignalProcess:
		err = job.Signal(unix.Signal(call.Signal))
	case wire.ResizeProcess:
		err = job.Resize(call.Cols, call.Rows)
	default:
		err = unknown(request.Method)
	}
	return job.Info(), err
}

func (g *guest) startProcess(call wire.ProcessCall, command wire.Command) (any, error) {
	program, err := g.program(command)
	if err != nil {
		return nil, err
	}
	if g.gauges.Crowded() {
		g.spawner.KillLargestLeftover()
	}
	g.disk.Room() // as for a command
	job, err := g.jobs.Start(call, g.gauges, func(files []uintptr) (*procs.Process, error) {
		program.Files, program.Terminal = files, call.Start.Terminal
		return g.launch(program, command.Script)
	})
	if err != nil {
		return nil, err
	}
	return job.Info(), nil
}

func readProcess(stream *wire.Stream, job *jobs.Job, call wire.ProcessCall) (wire.ProcessInfo, error) {
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		_, _ = io.Copy(io.Discard, stream.Reader())
	}()
	return job.Read(call.From, call.Follow, hungUp, func(data []byte, dropped int64) error {
		if dropped > 0 {
			if err := stream.SendJSON(wire.KindItem, dropped); err != nil {
				return err
			}
		}
		_, err := stream.Writer(wire.KindData).Write(data)
		return err
	})
}
