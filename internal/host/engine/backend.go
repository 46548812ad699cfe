package engine

import (
	"context"
	"crypto/rand"
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/docker"
	"github.com/agent-spaces/spaces/internal/sandbox/kube"
	"github.com/agent-spaces/spaces/internal/sandbox/native"
	"github.com/agent-spaces/spaces/protocol"
)

// openBackend opens the one that the settings choose. For "auto" that is native, unless it does not even open.
func (e *Engine) openBackend(ctx context.Context) (err error) {
	settings := e.options.Settings
	e.Why = "the backend setting names it"
	switch {
	case settings.Backend == native.Name && settings.Runtime != "":
		return badSetting("--runtime %s needs the Docker backend; leave out --backend native", settings.Runtime)
	case settings.Backend == kube.Name && settings.Runtime != "":
		return badSetting("--runtime %s is for Docker; on Kubernetes, give --runtime-class", settings.Runtime)
	case settings.Backend == kube.Name:
		e.Backend, err = e.openKubernetes(ctx)
	case settings.Kubernetes.RuntimeClass != "":
		return badSetting("--runtime-class %s needs --backend kubernetes", settings.Kubernetes.RuntimeClass)
	case settings.Backend == native.Name:
		e.Backend, err = e.openNative(ctx)
	case settings.Backend == docker.Name:
		e.Backend, err = e.openDocker(ctx)
	case settings.Runtime != "":
		e.Why = "the runtime " + settings.Runtime + " needs it"
		e.Backend, err = e.openDocker(ctx)
	default:
		e.Why = "it is the first choice wherever it works"
		e.Backend, err = e.openNative(ctx)
		if protocol.CodeOf(err) == protocol.CodeUnavailable {
			return e.useDockerInstead(ctx, err)
		}
		e.untested = true
	}
	return err
}

func badSetting(format string, args ...any) error {
	return protocol.Errorf(protocol.CodeValidation, format, args...)
}

func (e *Engine) openNative(ctx context.Context) (sandbox.Backend, error) {
	settings := e.options.Settings
	return native.Open(ctx, native.Options{
		Dir: e.options.Service.Dir, Owner: e.Owner(),
		GuestPath: settings.GuestPath, Cold: !settings.WarmStart, Preload: settings.Preload,
	})
}

func (e *Engine) openDocker(ctx context.Context) (sandbox.Backend, error) {
	settings := e.options.Settings
	return docker.Open(ctx, docker.Options{
		Dir: e.options.Service.Dir, Owner: e.Owner(),
		GuestPath: settings.GuestPath, Runtime: settings.Runtime, Progress: e.options.Progress,
	})
}

// testNative replaces an untested native backend with Docker if it cannot start a sandbox. Only a real start
// shows that: Ubuntu's AppArmor, for one, grants a user namespace and then denies the mounts in it.
func (e *Engine) testNative(ctx context.Context) (replaced bool, _ error) {
	if !e.untested {
		return false, nil
	}
	e.untested = false
	tested := e.Backend
	trial, nativeErr := tested.Start(ctx, "trial-"+rand.Text(), sandbox.Spec{
		Image: sandbox.HostImage, Limits: protocol.Limits{MemoryMB: 64, CPUs: 1, Processes: 32, DiskMB: 64},
	})
	if nativeErr == nil {
		nativeErr = trial.Stop(context.WithoutCancel(ctx))
	}
	// Any other failure, such as a full disk, says nothing against the backend, and shows again at first use.
	if protocol.CodeOf(nativeErr) != protocol.CodeUnavailable {
		return false, nil
	}
	if err := e.useDockerInstead(ctx, nativeErr); err != nil {
		return false, err
	}
	return true, tested.Close()
}

// useDockerInstead changes nothing if Docker does not work either.
func (e *Engine) useDockerInstead(ctx context.Context, nativeErr error) error {
	backend, err := e.openDocker(ctx)
	if err != nil {
		return protocol.Errorf(protocol.CodeUnavailable,
			"no backend works here.\nnative: %v\ndocker: %v", nativeErr, err)
	}
	reason, _, _ := strings.Cut(nativeErr.Error(), "\n")
	e.Backend, e.Why = backend, "native does not work here: "+reason
	return nil
}
