package kube

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// connectTimeout is how long a running container gets to take a connection.
	connectTimeout = 30 * time.Second
	// haltTimeout is how long a guest gets to end the workload.
	haltTimeout = 5 * time.Second
	// exitStatusTimeout is how long the kubelet gets to report a container's end.
	exitStatusTimeout = 5 * time.Second
	// keepAliveInterval keeps proxies from closing a connection as idle, and detects a dead node.
	keepAliveInterval = 25 * time.Second
)

// errNoGuest means that the cluster made a connection, on which the guest refused or stayed silent.
var errNoGuest = errors.New("the guest is of no use")

// An instance is one sandbox.
type instance struct {
	*backend
	id, name string
	spec     sandbox.Spec
	onClaim  bool
	uid      types.UID
	client   *guestclient.Client

	mu             sync.Mutex
	kept, released bool
}

// connectGuest connects to a pod's guest. What the pod's status says may be a moment old, so it tries more than once.
func (s *instance) connectGuest(ctx context.Context, pod *core.Pod) (err error) {
	s.uid = pod.UID
	var deadline time.Time
	for {
		pod, err = s.awaitPod(ctx, pod, func(pod *core.Pod) bool { return isRunning(pod) && endReason(pod) == "" })
		if err != nil {
			return err
		}
		deadline = cmp.Or(deadline, time.Now().Add(connectTimeout))
		err = s.connectOnce(ctx, pod)
		if err == nil || errors.Is(err, errNoGuest) || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, retryInterval); err != nil {
			return err
		}
		if pod, err = s.refresh(ctx, pod); err != nil {
			return err
		}
	}
}

func (s *instance) connectOnce(ctx context.Context, pod *core.Pod) error {
	conn, err := s.dial(ctx, s.name)
	if err != nil {
		return err
	}
	// If the process is killed, the stream reports its end only once the kubelet has said whether it ran out of memory.
	var killed atomic.Bool
	outOfMemory := sync.OnceValue(func() bool { return s.ranOutOfMemory(pod) })
	conn.onKill = func() {
		killed.Store(true)
		outOfMemory()
	}
	connectCtx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	// The guest enforces the process limit by polling. RLIMIT_NPROC would count uid 1000 across the node, and
	// with a seccomp notifier that refused forks, a signal could fail any fork with EINTR.
	client, err := guestclient.Join(connectCtx, conn, wire.Join{Outlive: s.kept, Container: wire.Container{
		Root: s.spec.Root, Sudo: s.spec.Sudo, Login: s.spec.Login,
		Modules: s.spec.Modules, Volume: true, Key: pod.Annotations[keyAnnotation],
		DiskLimit: int64(s.spec.Limits.DiskMB) << 20, ProcessWatch: s.spec.Limits.Processes,
	}})
	if err != nil {
		public := protocol.Errorf(protocol.CodeUnavailable,
			"cannot connect to the guest in the pod %s: %v", s.name, err)
		if errors.Is(err, guestclient.ErrOtherSettings) || connectCtx.Err() != nil {
			err = errors.Join(err, errNoGuest)
		}
		return cmp.Or[error](context.Cause(ctx), apiError{public, err})
	}
	client.DiagnoseWith(func() bool { return killed.Load() && outOfMemory() })
	go keepAlive(client)
	s.client = client
	return nil
}

// keepAlive relies on the client to give up on a guest that stays silent.
func keepAlive(client *guestclient.Client) {
	for {
		select {
		case <-client.Done():
			return
		case <-time.After(keepAliveInterval):
			_ = client.Ping(context.Background())
		}
	}
}

// ranOutOfMemory waits for the exit status of the container that was running in the pod before. On
// cgroup v2 the kubelet has the kernel kill all of a container when it kills any.
func (s *instance) ranOutOfMemory(before *core.Pod) bool {
	ctx, cancel := context.WithTimeout(context.Background(), exitStatusTimeout)
	defer cancel()
	pod, err := s.awaitPod(ctx, before, func(pod *core.Pod) bool {
		return !isRunning(pod) || endReason(pod) != "" || statusOf(pod).ContainerID != statusOf(before).ContainerID
	})
	return err == nil && endReason(pod) == "" && lastTermination(pod) != nil &&
		lastTermination(pod).Reason == "OOMKilled"
}

func (s *instance) Guest() *guestclient.Client { return s.client }

// Keep labels first, so that no guest outlives an owner whose sweep would miss it.
func (s *instance) Keep(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return guestclient.ErrGone
	}
	if s.kept {
		return nil
	}
	var err error
	if s.onClaim {
		err = s.setLabel(ctx, claims, s.name, keptLabel, started)
	}
	if err == nil {
		err = s.setLabel(ctx, pods, s.name, keptLabel, started)
	}
	if err == nil {
		err = s.client.Outlive(ctx)
	}
	s.kept = err == nil
	if s.kept {
		s.setKept(s.id, true)
	}
	return err
}

func (s *instance) SetLimits(_ context.Context, limits protocol.Limits) error {
	switch {
	case limits == s.spec.Limits:
		return nil
	case s.volumes && !s.onClaim && !s.spec.Temporary: // refused now, before its processes are ended for nothing
		return s.cannotChange()
	}
	return sandbox.ErrNeedsRestart
}

func (s *instance) Snapshot(context.Context, string) (sandbox.Image, error) {
	return sandbox.Image{}, unsupported("the Kubernetes backend cannot take a snapshot of a space; copy its files out")
}

// Stop leaves a kept pod alone once its connection has ended, since another replica may have it by now,
// or the API server may only have restarted.
// A kept pod with no claim holds its files, so only its container starts anew.
func (s *instance) Stop(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return nil
	}
	s.released = true
	haltCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), haltTimeout)
	defer cancel()
	lost := errors.Is(s.client.Halt(haltCtx), guestclient.ErrGone)
	_ = s.client.Close() // it cannot fail

	// A removal that fails is retried.
	switch {
	case !s.kept:
		_ = s.removeAll(ctx, s.name)
	case s.onClaim && !lost:
		_ = s.stopPod(ctx, &meta.Preconditions{UID: &s.uid})
	}
	return nil
}

func (s *instance) Detach(ctx context.Context) error {
	s.mu.Lock()
	if s.kept {
		s.released = true
		_ = s.client.Close() // it cannot fail
	}
	s.mu.Unlock()
	return s.Stop(ctx)
}
