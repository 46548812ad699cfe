package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// removalTimeout is how long an id's last pod may take to go.
	removalTimeout = time.Minute
	retryInterval  = 200 * time.Millisecond
)

func (b *backend) Start(ctx context.Context, id string, spec sandbox.Spec) (sandbox.Sandbox, error) {
	if len(spec.Mounts.List()) > 0 {
		return nil, unsupported("the Kubernetes backend cannot mount this machine's files in a space; copy them in")
	}
	s := &instance{backend: b, id: id, name: b.nameOf(id), spec: spec}
	if err := b.retryRemoval(ctx, s.name); err != nil {
		return nil, err
	}
	found, err := b.find(ctx, id)
	if err != nil {
		return nil, err
	}
	status := found.status()
	s.kept, s.onClaim = !status.FilesLost, found.keptClaim()
	switch {
	case s.onClaim:
		err = s.resumeClaim(ctx, found)
	case s.kept && found.pod.Annotations[specHashAnnotation] != specHash(spec):
		err = s.cannotChange()
	case s.kept:
		s.forbidEviction(ctx, found.pod)
		err = s.connectGuest(ctx, found.pod)
	case b.wasKept(id) || status.Reason != "" && found.pod.DeletionTimestamp == nil:
		err = protocol.Errorf(protocol.CodeConflict,
			"the files of %s are lost, since %s", id, cmp.Or(status.Reason, podDeleted))
	default:
		err = s.startNew(ctx, found)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *instance) cannotChange() error {
	return unsupported(
		"%s has no volume, so its files would end with a change of its pod; "+
			"copy them to a new space, on a server with a --storage-class", s.id)
}

// forbidEviction annotates a pod of an earlier release, which holds the only copy of its files.
func (s *instance) forbidEviction(ctx context.Context, pod *core.Pod) {
	missing := maps.Clone(noEviction)
	maps.DeleteFunc(missing, func(name, _ string) bool { return pod.Annotations[name] != "" })
	if len(missing) > 0 {
		// Strings always encode.
		patch, _ := json.Marshal(map[string]any{"metadata": map[string]any{"annotations": missing}})
		// The space works without.
		_ = s.patch(ctx, pods, s.name, patch)
	}
}

// startNew leaves nothing if it fails.
func (s *instance) startNew(ctx context.Context, old objects) (err error) {
	if old != (objects{}) {
		if err := s.removeAll(ctx, s.name); err != nil {
			return err
		}
		if err := s.awaitRemoval(ctx, true); err != nil {
			return err
		}
	}
	defer func() {
		if err != nil {
			_ = s.removeAll(ctx, s.name) // it is retried
		}
	}()
	s.onClaim = s.volumes && !s.spec.Temporary
	if s.onClaim {
		if err := s.create(ctx, claims, s.spaceClaim(s.id, s.spec.Limits)); err != nil {
			return err
		}
	}
	pod := s.spacePod(s.id, s.spec, s.onClaim)
	if err := s.createUnderPolicy(ctx, pod); err != nil {
		return err
	}
	if pod, err = s.awaitImage(ctx, pod); err != nil {
		return err
	}
	return s.connectGuest(ctx, pod)
}

// resumeClaim reuses a kept volume: with its processes if it can, or else in a new pod.
func (s *instance) resumeClaim(ctx context.Context, found objects) (err error) {
	if found.status().Running && found.pod.Annotations[specHashAnnotation] == specHash(s.spec) {
		// Replace the pod only if its guest is unusable. A failure of the cluster must not kill running processes.
		if err := s.connectGuest(ctx, found.pod); !errors.Is(err, errNoGuest) {
			return err
		}
	}
	if err := s.growClaim(ctx, found.claim); err != nil {
		return err
	}
	if found.pod != nil {
		if err := s.stopPod(ctx, &meta.Preconditions{UID: &found.pod.UID}); err != nil {
			return err
		}
		if err := s.awaitRemoval(ctx, false); err != nil {
			return err
		}
	}
	pod := s.spacePod(s.id, s.spec, true)
	pod.Labels[keptLabel] = started
	err = s.createUnderPolicy(ctx, pod)
	if err == nil {
		err = s.setLabel(ctx, claims, s.name, keptLabel, started)
	}
	if err == nil {
		pod, err = s.awaitImage(ctx, pod)
	}
	if apierrors.IsAlreadyExists(err) {
		return err // another replica's
	}
	if err == nil {
		err = s.connectGuest(ctx, pod)
	}
	if err != nil {
		_ = s.stopPod(ctx, nil) // it is retried
	}
	return err
}

// stopPod removes the pod of a kept claim, and labels the claim as stopped on purpose.
func (s *instance) stopPod(ctx context.Context, conditions *meta.Preconditions) error {
	return s.removeOrQueue(ctx, s.name, func(ctx context.Context) error {
		pod, err := get[core.Pod](ctx, s.api, pods, s.name)
		if err != nil || pod != nil && conditions != nil && pod.UID != *conditions.UID {
			return err // by the time of a retry, another replica may have started the next
		}
		if err := ignoreNotFound(s.setLabel(ctx, claims, s.name, keptLabel, stopped)); err != nil {
			return err
		}
		return s.remove(ctx, pods, s.name, conditions)
	})
}

func (s *instance) growClaim(ctx context.Context, claim *core.PersistentVolumeClaim) error {
	size := volumeSize(s.spec.Limits)
	if size.Cmp(*claim.Spec.Resources.Requests.Storage()) <= 0 || size.Cmp(*claim.Status.Capacity.Storage()) <= 0 {
		return nil
	}
	patch := fmt.Appendf(nil, `{"spec":{"resources":{"requests":{"storage":%q}}}}`, size.String())
	err := s.patch(ctx, claims, s.name, patch)
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
		return unsupported("the volume of %s cannot grow: %v", s.id, err)
	}
	return err
}

// awaitRemoval returns once the pod's name is free, and the claim's if asked.
func (s *instance) awaitRemoval(ctx context.Context, claimToo bool) error {
	ctx, cancel := context.WithTimeoutCause(ctx, removalTimeout,
		unavailable("the last pod of %s is still being deleted; is its node down?", s.id))
	defer cancel()
	for {
		found, err := s.find(ctx, s.id)
		if err != nil || found.pod == nil && (found.claim == nil || !claimToo) {
			return err
		}
		if err := sleep(ctx, retryInterval); err != nil {
			return err
		}
	}
}
