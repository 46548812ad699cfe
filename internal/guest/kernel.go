//go:build linux

package guest

import (
	"errors"
	"fmt"
	"maps"
	"os"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/kernel"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/proctable"
	"github.com/agent-spaces/spaces/internal/wire"
)

func (g *guest) handleKernel(stream *wire.Stream, method wire.Method, cell wire.Cell) (any, error) {
	if method == wire.StopKernels {
		return nil, g.kernels.Stop(cell.Context)
	}
	g.disk.Available() // as before a command
	g.started.Add(1)
	user, err := g.account("")
	if err != nil {
		return nil, err
	}
	env := maps.Clone(g.workload.Env)
	user.SetEnv(env)
	space := kernel.Space{
		User: user, Env: env, Start: g.kernelStarter(user), OOMKills: g.cgroup.OOMKills, Spawner: g.spawner,
	}
	switch method {
	case wire.RunCell:
		end, err := g.kernels.Run(space, cell, stream)
		if end.OutOfMemory {
			proc.RemoveUnusedIPC(g.spawner.Busy())
		}
		return end, err
	case wire.ForkKernel:
		g.modules.Prepare(maps.Clone(cell.Env), g.network.Call) // to listen on the copy's socket
		return g.kernels.Fork(space, cell)
	}
	return nil, unknownMethod(method)
}

func (g *guest) kernelStarter(
	user *account.Account,
) func(command wire.Command, cell *string) (process *proc.Process, stdout, stderr *os.File, err error) {
	return func(command wire.Command, cell *string) (*proc.Process, *os.File, *os.File, error) {
		process, streams, err := proctable.Launch(
			proctable.StdioConfig{Stderr: true, Owner: user}, g.launcher(user, command, false, cell))
		if unrunnable, ok := errors.AsType[*unrunnableError](err); ok {
			err = fmt.Errorf("%w; use an image that has it, or put it on the space's PATH", unrunnable)
		}
		return process, streams.Stdout, streams.Stderr, err
	}
}
