package kube

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/distribution/reference"
	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// pullTimeout allows for the kubelet's retries of a failed pull, which come after 10, 20 and 40 seconds.
const pullTimeout = 2 * time.Minute

// pullPolicy never pulls one of our own names. By default the guest's tag is not looked up, since
// the guest must be of this server's version.
func (b *backend) pullPolicy(image string) core.PullPolicy {
	named, _ := reference.ParseNormalizedNamed(image) // the kubelet explains a bad name
	_, pinned := named.(reference.Digested)
	switch {
	case sandbox.IsOwnImage(image):
		return core.PullNever
	case pinned, b.options.PullPolicy == "" && image == b.options.GuestImage:
		return core.PullIfNotPresent
	}
	return cmp.Or(core.PullPolicy(b.options.PullPolicy), core.PullAlways)
}

// awaitImage takes a pod that has just been created, and by default replaces it if its tag cannot be looked up.
// Kubernetes has no policy that falls back to the node's copy, and a pod's policy cannot change.
func (s *instance) awaitImage(ctx context.Context, pod *core.Pod) (*core.Pod, error) {
	if s.options.PullPolicy != "" || s.pullPolicy(s.spec.Image) != core.PullAlways {
		return pod, nil
	}
	pod, err := s.awaitPod(ctx, pod, func(pod *core.Pod) bool { return isRunning(pod) || lookupFailed(pod) })
	if err != nil || isRunning(pod) {
		return pod, err
	}
	if err := s.remove(ctx, pods, s.name, &meta.Preconditions{UID: &pod.UID}); err != nil {
		return nil, err
	}
	if err := s.awaitRemoval(ctx, false); err != nil {
		return nil, err
	}
	next := s.spacePod(s.id, s.spec, s.onClaim)
	next.Spec.Containers[0].ImagePullPolicy = core.PullIfNotPresent
	if kept := pod.Labels[keptLabel]; kept != "" {
		next.Labels[keptLabel] = kept
	}
	return next, s.createUnderPolicy(ctx, next)
}

// lookupFailed leaves out the kubelet's own rate limit, under which the registry has not been asked yet.
func lookupFailed(pod *core.Pod) bool {
	waiting := statusOf(pod).State.Waiting
	return waiting != nil && !strings.Contains(waiting.Message, "pull QPS exceeded") &&
		(waiting.Reason == "RegistryUnavailable" || strings.Contains(waiting.Reason+waiting.Message, "ErrImagePull"))
}

// lastingPullFailure matches what containerd and CRI-O say when another try would fare no better. The kubelet gives
// the same reason for those as for a rate limit or a broken connection.
var lastingPullFailure = regexp.MustCompile(`(?i)not found|(manifest|name) unknown|no match for platform|` +
	`denied|unauthorized|forbidden|authentication required|no basic auth credentials|` +
	`no such host|x509:|HTTP response to HTTPS client`)

// checkPull returns an error once a container that waits for its image will not get it.
func (b *backend) checkPull(pod *core.Pod, status core.ContainerStatus, waited time.Duration) error {
	waiting := status.State.Waiting
	reason := formatReason(waiting.Reason, waiting.Message)
	lasting := waiting.Reason == "ErrImageNeverPull" || waiting.Reason == "InvalidImageName" ||
		lastingPullFailure.MatchString(strings.ReplaceAll(waiting.Message, status.Image, ""))
	switch {
	case !lasting && waited < pullTimeout:
		return nil
	case !lasting:
		return unavailable("the node keeps failing to pull the image %q (%s); try again later", status.Image, reason)
	case status.Name != mainContainer || pod.Annotations[specHashAnnotation] == "":
		return unavailable(
			"the node cannot get the guest image %q (%s); push it to a registry, and name it with --guest-image",
			b.options.GuestImage, reason)
	}
	return protocol.Errorf(protocol.CodeImageNotFound,
		"the node cannot get the image %q (%s); name one in a registry that the nodes can read", status.Image, reason)
}
