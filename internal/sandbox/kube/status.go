package kube

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	core "k8s.io/api/core/v1"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/wire"
)

const podDeleted = "its pod was deleted"

// objects are an id's pod and claim. Either may be nil.
type objects struct {
	pod   *core.Pod
	claim *core.PersistentVolumeClaim
}

func (b *backend) find(ctx context.Context, id string) (found objects, err error) {
	name := b.nameOf(id)
	found.pod, err = get[core.Pod](ctx, b.api, pods, name)
	if err == nil {
		found.claim, err = get[core.PersistentVolumeClaim](ctx, b.api, claims, name)
	}
	if !found.status().FilesLost {
		b.setKept(id, true)
	}
	return found, err
}

func (r objects) keptClaim() bool {
	return r.claim != nil && r.claim.Labels[keptLabel] != "" && r.claim.DeletionTimestamp == nil
}

// keptPod reports whether there is a kept pod whose guest runs, or will again.
func (r objects) keptPod() bool {
	return r.pod != nil && r.pod.Labels[keptLabel] != "" && endReason(r.pod) == ""
}

func (r objects) status() sandbox.Status {
	status := sandbox.Status{FilesLost: !r.keptClaim() && !r.keptPod()}
	switch {
	case r.keptClaim() && r.claim.Labels[keptLabel] == stopped:
	case r.keptPod():
		status.Running = isRunning(r.pod)
		if termination := lastTermination(r.pod); !status.Running && termination != nil &&
			!strings.Contains(termination.Message, wire.HaltedMessage) {
			status.Reason = "its container ended: " + describe(termination)
		}
	case r.pod != nil && r.pod.Labels[keptLabel] != "":
		status.Reason = endReason(r.pod)
	case r.keptClaim():
		status.Reason = podDeleted
	}
	return status
}

// endReason says why a pod will run no more, or returns "".
func endReason(pod *core.Pod) string {
	over := pod.Status.Phase == core.PodFailed || pod.Status.Phase == core.PodSucceeded
	if !over && pod.DeletionTimestamp == nil {
		return ""
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == core.DisruptionTarget && condition.Status == core.ConditionTrue {
			return "its pod was evicted: " + formatReason(condition.Reason, condition.Message)
		}
	}
	switch {
	case pod.Status.Reason != "":
		return "its pod ended: " + formatReason(pod.Status.Reason, pod.Status.Message)
	case pod.DeletionTimestamp != nil:
		return podDeleted
	}
	return "its pod ended: " + string(pod.Status.Phase)
}

// statusOf returns the status of the pod's own container, beside which a webhook may have put others.
func statusOf(pod *core.Pod) core.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == mainContainer {
			return status
		}
	}
	return core.ContainerStatus{}
}

func isRunning(pod *core.Pod) bool { return statusOf(pod).State.Running != nil }

func lastTermination(pod *core.Pod) *core.ContainerStateTerminated {
	status := statusOf(pod)
	return cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
}

func describe(termination *core.ContainerStateTerminated) string {
	return formatReason(fmt.Sprintf("%s, exit code %d", termination.Reason, termination.ExitCode), termination.Message)
}

func formatReason(reason, message string) string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %.1000s", reason, strings.TrimSpace(message)), ": ")
}
