//go:build linux

// The runtime would otherwise keep the host's cgroup files open.
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0

// Command spaces-guest is the first process of every sandbox, and under other arguments the native backend's
// helper processes: the template, the mounter and the writer of snapshots. spaces starts it; people do so only
// inside a space, under the name sudo.
//
// It is a program apart from spaces because the libraries of spaces take longer to initialise than a sandbox
// takes to start.
package main

import (
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest"
	"github.com/agent-spaces/spaces/internal/guest/pod"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/guest/sudo"
	"github.com/agent-spaces/spaces/internal/sandbox/native/flatten"
	"github.com/agent-spaces/spaces/internal/sandbox/native/mounter"
	"github.com/agent-spaces/spaces/internal/sandbox/native/template"
	"github.com/agent-spaces/spaces/internal/wire"
)

// Only during init is the main goroutine sure to be on the main thread. Keeping
// it there keeps the thread that joins the workload's cgroups a different one.
func init() { runtime.LockOSThread() }

var name = []byte("spaces-guest\x00")

func main() {
	run := guest.RunNative
	args := os.Args[1:]
	switch {
	case path.Base(os.Args[0]) == "sudo":
		os.Exit(sudo.Main())
	case slices.Equal(args, []string{sudo.ElevatedArg}):
		os.Exit(sudo.Elevated())
	case slices.Equal(args, []string{wire.TemplateArg}) && os.Getpid() == 1:
		run = template.Run
	case slices.Equal(args, []string{wire.MounterArg}):
		run = mounter.Run
	case slices.Equal(args, []string{wire.ParentArg}):
		fmt.Fprintln(os.Stderr, template.ExecWarmParent())
		os.Exit(1)
	case slices.Equal(args, []string{wire.ConnectArg}):
		run = guest.Connect
	case slices.Equal(args, []string{wire.ContainerArg}) && os.Getpid() == 1:
		run = guest.RunContainer
	case slices.Equal(args, []string{wire.PodConnectArg}):
		run = guest.ConnectInPod
	case slices.Equal(args, []string{wire.PodArg}) && os.Getpid() == 1:
		run = guest.RunPod
	case len(args) == 2 && args[0] == wire.PrepareArg && os.Getpid() == 1:
		run = func() error { return pod.Prepare(args[1]) }
	case len(args) == 3 && args[0] == wire.ProbeArg && os.Getpid() == 1:
		os.Exit(pod.Probe(args[1], args[2]))
	case len(args) == 2 && args[0] == wire.FlattenArg:
		os.Exit(flatten.Main(args[1]))
	case len(args) > 0 && args[0] == proc.LaunchArg:
		fmt.Fprintln(os.Stderr, proc.Launch(args[1:]))
		os.Exit(126)
	case len(args) > 0 || os.Getpid() != 1:
		fmt.Fprintln(os.Stderr,
			"spaces-guest runs inside a space, and spaces starts it; try: spaces exec -- echo hello")
		os.Exit(2)
	}
	// Otherwise ps would show a descriptor's number.
	_ = unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(&name[0])), 0, 0, 0)
	// On a goroutine of its own, since switching to a locked one is slow.
	failure := make(chan error)
	go func() { failure <- run() }()
	if err := <-failure; err != nil {
		fmt.Fprintln(os.Stderr, "spaces-guest:", err)
		os.Exit(1)
	}
}
