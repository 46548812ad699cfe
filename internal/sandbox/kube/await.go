package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	// startTimeout allows for a new node, and the pull of a large image.
	startTimeout = 5 * time.Minute
	// scheduleTimeout is a little more than an autoscaler takes to notice a pod.
	scheduleTimeout = 15 * time.Second
	// volumeTimeout is how long the scheduler may wait for a volume.
	volumeTimeout = time.Minute
	// recheckInterval is how often a pod that does not change is checked again.
	recheckInterval = 3 * time.Second
)

// awaitPod follows a pod until it is ready, or fails with the cluster's reason why it will not be.
func (b *backend) awaitPod(ctx context.Context, pod *core.Pod, ready func(*core.Pod) bool) (*core.Pod, error) {
	began := time.Now()
	var changes watch.Interface
	defer func() {
		if changes != nil {
			changes.Stop()
		}
	}()
	for !ready(pod) {
		if err := b.checkProgress(ctx, pod, time.Since(began)); err != nil {
			return nil, err
		}
		var err error
		if changes == nil {
			if changes, err = b.watch(ctx, pod); err != nil {
				return nil, err
			}
		}
		select {
		case change := <-changes.ResultChan():
			if next, ok := change.Object.(*core.Pod); ok && change.Type != watch.Deleted && next.UID == pod.UID {
				pod = next
				continue
			}
			changes.Stop()
			changes = nil
			_ = sleep(ctx, retryInterval) // an end of ctx shows below
		case <-time.After(recheckInterval):
		case <-ctx.Done():
		}
		// This also detects an API server that has stopped answering.
		if pod, err = b.refresh(ctx, pod); err != nil {
			return nil, err
		}
	}
	return pod, nil
}

// watch begins with the pod as it is now.
func (b *backend) watch(ctx context.Context, pod *core.Pod) (watch.Interface, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer time.AfterFunc(requestTimeout, cancel).Stop()
	changes, err := b.request(http.MethodGet, pods).Param("watch", "true").
		Param("fieldSelector", "metadata.name="+pod.Name).Watch(ctx)
	if err != nil {
		return nil, wrapAPIError(err)
	}
	return cancellingWatch{changes, cancel}, nil
}

type cancellingWatch struct {
	watch.Interface
	cancel context.CancelFunc
}

func (w cancellingWatch) Stop() {
	w.Interface.Stop()
	w.cancel()
}

func (b *backend) refresh(ctx context.Context, pod *core.Pod) (*core.Pod, error) {
	next, err := get[core.Pod](ctx, b.api, pods, pod.Name)
	if err == nil && (next == nil || next.UID != pod.UID) {
		err = cannotStart(podDeleted)
	}
	return next, err
}

func cannotStart(reason string) error { return unavailable("the space cannot start: %s", reason) }

// checkProgress returns an error once there is no point in waiting longer.
func (b *backend) checkProgress(ctx context.Context, pod *core.Pod, waited time.Duration) error {
	if end := endReason(pod); end != "" {
		return cannotStart(end)
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if err := b.checkContainer(pod, status, waited); err != nil {
			return err
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type != core.PodScheduled || condition.Status != core.ConditionFalse {
			continue
		}
		timeout := scheduleTimeout
		if strings.Contains(condition.Message, "PersistentVolumeClaim") {
			timeout = volumeTimeout
		}
		if waited > startTimeout || waited > timeout && !slices.ContainsFunc(b.eventsOf(ctx, pod), isScaleUpEvent) {
			return protocol.Errorf(protocol.CodeAtCapacity, "Kubernetes has no place for the space: %s%s",
				formatReason(condition.Reason, condition.Message), b.claimProblem(ctx, pod))
		}
	}
	if waited < scheduleTimeout {
		return nil
	}
	// Problems such as a missing runtime or a failed mount show only in events.
	reason := "its pod is still " + string(pod.Status.Phase)
	for _, event := range b.eventsOf(ctx, pod) {
		if event.Type == core.EventTypeWarning {
			reason = formatReason(event.Reason, event.Message)
			if event.Reason == "FailedCreatePodSandBox" && waited > volumeTimeout {
				return cannotStart(reason)
			}
		}
	}
	if waited > startTimeout {
		return cannotStart(fmt.Sprintf("after %v, %s%s", startTimeout, reason, b.claimProblem(ctx, pod)))
	}
	return nil
}

func (b *backend) checkContainer(pod *core.Pod, status core.ContainerStatus, waited time.Duration) error {
	waiting := status.State.Waiting
	if waiting == nil {
		return nil
	}
	reason := formatReason(waiting.Reason, waiting.Message)
	switch waiting.Reason {
	case "ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ErrImageNeverPull", "InvalidImageName":
		return b.checkPull(pod, status, waited)
	case "CreateContainerConfigError", "CreateContainerError", "RunContainerError":
		return cannotStart(reason)
	case "CrashLoopBackOff":
		if termination := status.LastTerminationState.Terminated; termination != nil {
			reason += "; it ended with " + describe(termination)
		}
		// The first delay is short, and a kept guest that was stopped twice meets it.
		if pod.Labels[keptLabel] == "" || !strings.Contains(waiting.Message, "back-off 10s") {
			return cannotStart(reason)
		}
	}
	return nil
}

// claimProblem says why a pod's claim has no volume, which the scheduler does not.
func (b *backend) claimProblem(ctx context.Context, pod *core.Pod) string {
	claim, _ := get[core.PersistentVolumeClaim](ctx, b.api, claims, pod.Name) // it only adds detail
	if claim == nil || claim.Status.Phase == core.ClaimBound {
		return ""
	}
	all := b.eventsOf(ctx, claim)
	if len(all) == 0 {
		return ""
	}
	last := all[len(all)-1]
	return "; its claim says " + formatReason(last.Reason, last.Message) +
		"; fix that, or give the server another --storage-class, or none"
}

// isScaleUpEvent reports whether the cluster autoscaler or Karpenter has said that it will add a node.
func isScaleUpEvent(event core.Event) bool {
	return event.Reason == "TriggeredScaleUp" || event.Reason == "Nominated"
}

// eventsOf returns an object's events, oldest first. They only add detail, so a failure gives none.
func (b *backend) eventsOf(ctx context.Context, object meta.Object) []core.Event {
	var list core.EventList
	_ = send(ctx,
		b.request(http.MethodGet, events).Param("fieldSelector", "involvedObject.uid="+string(object.GetUID())), &list)
	slices.SortStableFunc(list.Items, func(x, y core.Event) int {
		return cmp.Compare(x.LastTimestamp.Unix(), y.LastTimestamp.Unix())
	})
	return list.Items
}
