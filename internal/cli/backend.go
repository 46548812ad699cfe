package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/docker"
	"github.com/agent-spaces/spaces/internal/sandbox/kube"
	"github.com/agent-spaces/spaces/internal/sandbox/native"
	"github.com/agent-spaces/spaces/protocol"
)

// nativeProof, in the data directory, names the circumstances in which a native sandbox last started.
const nativeProof = "native-works"

// checkRuntimeFlag refuses a boundary that was asked for and would have no effect.
func checkRuntimeFlag(flags *pflag.FlagSet) error {
	remote, _ := flags.GetBool("remote")
	for _, name := range []string{"runtime", "runtime-class"} {
		if flags.Changed(name) && (remote || flags.Changed("space")) {
			return fmt.Errorf("--%s is for local spaces; a server's is set by: spaces serve --%[1]s", name)
		}
	}
	return nil
}

// runtime returns the boundary that the settings ask for: Docker's runtime, or Kubernetes' RuntimeClass.
func (a *app) runtime() string { return cmp.Or(a.config.Runtime, a.config.Kubernetes.RuntimeClass) }

// useBackend overrules the settings, for a space that exists.
func (a *app) useBackend(name, runtime string) {
	a.config.Backend, a.config.Runtime, a.config.Kubernetes.RuntimeClass = name, runtime, ""
	if name == kube.Name {
		a.config.Runtime, a.config.Kubernetes.RuntimeClass = "", runtime
	}
}

// openBackend opens the one that the settings choose, and says why it is that one.
func (a *app) openBackend(ctx context.Context, dir datadir.Dir, owner *datadir.Owner, progress sandbox.Progress) (_ sandbox.Backend, why string, _ error) {
	openNative := func() (sandbox.Backend, error) {
		return native.Open(ctx, native.Options{Dir: dir, Owner: owner, GuestPath: a.config.GuestPath, Cold: !a.config.WarmStart, Preload: a.config.Preload})
	}
	openDocker := func() (sandbox.Backend, error) {
		return docker.Open(ctx, docker.Options{Dir: dir, Owner: owner, GuestPath: a.config.GuestPath, Runtime: a.config.Runtime, Progress: progress})
	}
	open, why := openNative, "the backend setting names it"
	switch {
	case a.config.Backend == native.Name && a.config.Runtime != "":
		return nil, "", badInputf("--runtime %s needs the Docker backend; leave out --backend native", a.config.Runtime)
	case a.config.Backend == kube.Name && a.config.Runtime != "":
		return nil, "", badInputf("--runtime %s is for Docker; on Kubernetes, give --runtime-class", a.config.Runtime)
	case a.config.Backend == kube.Name:
		open = func() (sandbox.Backend, error) { return a.openKubernetes(ctx, dir, owner) }
	case a.config.Kubernetes.RuntimeClass != "":
		return nil, "", badInputf("--runtime-class %s needs --backend kubernetes", a.config.Kubernetes.RuntimeClass)
	case a.config.Backend == native.Name:
	case a.config.Backend == docker.Name:
		open = openDocker
	case a.config.Runtime != "":
		open, why = openDocker, "the runtime "+a.config.Runtime+" needs it"
	default:
		return chooseBackend(ctx, dir, openNative, openDocker)
	}
	backend, err := open()
	return backend, why, err
}

func chooseBackend(ctx context.Context, dir datadir.Dir, openNative, openDocker func() (sandbox.Backend, error)) (sandbox.Backend, string, error) {
	backend, noNative := openNative()
	if noNative == nil {
		// Any other failure, such as a full disk, says nothing against the backend, and shows again at first use.
		if noNative = proveNative(ctx, dir, backend); protocol.CodeOf(noNative) != protocol.CodeUnavailable {
			return backend, "it is the first choice wherever it works", nil
		}
		if err := backend.Close(); err != nil {
			return nil, "", errors.Join(noNative, err)
		}
	} else if protocol.CodeOf(noNative) != protocol.CodeUnavailable {
		return nil, "", noNative
	}
	backend, noDocker := openDocker()
	if noDocker != nil {
		return nil, "", protocol.Errorf(protocol.CodeUnavailable, "no backend works here.\nnative: %v\ndocker: %v", noNative, noDocker)
	}
	reason, _, _ := strings.Cut(noNative.Error(), "\n")
	return backend, "native does not work here: " + reason, nil
}

// proveNative starts a sandbox, since only that shows whether the machine
// allows one. A success is remembered, so that commands do not each pay for it.
func proveNative(ctx context.Context, dir datadir.Dir, backend sandbox.Backend) error {
	now := circumstances()
	if then, err := os.ReadFile(dir.Path(nativeProof)); err == nil && string(then) == now {
		return nil
	}
	trial, err := backend.Start(ctx, "trial-"+rand.Text(), sandbox.Spec{
		Image: sandbox.HostImage, Limits: protocol.Limits{MemoryMB: 64, CPUs: 1, Processes: 32, DiskMB: 64},
	})
	if err != nil {
		return err
	}
	return errors.Join(trial.Stop(context.WithoutCancel(ctx)), os.WriteFile(dir.Path(nativeProof), []byte(now), 0o600))
}

// circumstances describes what the right to make namespaces depends on.
func circumstances() string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	mounts, _ := os.Readlink("/proc/self/ns/mnt")
	program, _ := os.Executable()
	return fmt.Sprintln(strings.TrimSpace(string(boot)), mounts, os.Geteuid(), program)
}

// forgetNativeProof makes the next choice of a backend try for itself.
func (a *app) forgetNativeProof() {
	_ = os.Remove(datadir.Dir(a.config.DataDir).Path(nativeProof)) // there may be none
}
