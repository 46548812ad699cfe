package kube

import (
	"regexp"
	"strings"
	"time"

	"github.com/distribution/reference"
	core "k8s.io/api/core/v1"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

// pullTimeout allows for the kubelet's retries of a failed pull, which come after 10, 20 and 40 seconds.
const pullTimeout = 2 * time.Minute

// pullPolicy never pulls one of our own names. With no policy given it is Kubernetes' own default, under which
// a node keeps its copy of any tag but latest.
func (b *backend) pullPolicy(image string) core.PullPolicy {
	if sandbox.IsOwnImage(image) {
		return core.PullNever
	}
	named, _ := reference.ParseNormalizedNamed(image) // the kubelet explains a bad name
	if _, pinned := named.(reference.Digested); pinned {
		return core.PullIfNotPresent
	}
	if b.options.PullPolicy != "" {
		return core.PullPolicy(b.options.PullPolicy)
	}
	if tagged, ok := named.(reference.Tagged); ok && tagged.Tag() != "latest" {
		return core.PullIfNotPresent
	}
	return core.PullAlways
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
