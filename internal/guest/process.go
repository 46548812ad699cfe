//go:build linux

package guest

import (
	"io"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/wire"
)

func (g *guest) handleProcess(stream *wire.Stream, request wire.Request) (any, error) {
	call := *request.Process
	if request.Method == wire.StartProcess && request.Command != nil {
		return g.startProcess(call, *request.Command)
	}
	if request.Method == wire.ListProcesses {
		for _, job := range slices.Backward(g.jobs.Detached()) {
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
		job.Kill()
		g.jobs.Forget(job)
	case wire.SignalProcess:
		err = job.Signal(unix.Signal(call.Signal))
	case wire.ResizeProcess:
		err = job.Resize(call.Cols, call.Rows)
	default:
		err = unknownMethod(request.Method)
	}
	return job.Info(), err
}

func (g *guest) startProcess(call wire.ProcessCall, command wire.Command) (any, error) {
	user, err := g.account(command.User)
	if err != nil {
		return nil, err
	}
	if err := g.inherit(user, &command); err != nil {
		return nil, err
	}
	g.reclaimResources()
	oomKills := g.cgroup.OOMKills()
	job, err := g.jobs.Start(proctable.Spec{
		ProcessCall: call, HasStdin: true, Owner: user, Launch: g.launcher(user, command, call.Start.Terminal, nil),
		Ended: func(exit *wire.Exit) { exit.OutOfMemory = exit.Code == codeKilled && g.cgroup.OOMKills() > oomKills },
	})
	if err != nil {
		return nil, err
	}
	return job.Info(), nil
}

func readProcess(stream *wire.Stream, job *proctable.Job, call wire.ProcessCall) (wire.ProcessInfo, error) {
	hungUp := make(chan struct{})
	go func() {
		defer close(hungUp)
		_, _ = io.Copy(io.Discard, stream.Reader())
	}()
	return job.Read(call, hungUp, func(data []byte, dropped int64) error {
		if dropped > 0 {
			if err := stream.SendJSON(wire.KindItem, dropped); err != nil {
				return err
			}
		}
		_, err := stream.Writer(wire.KindData).Write(data)
		return err
	})
}
