package kube_test

import (
	"fmt"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/kube"
	"github.com/agent-spaces/spaces/internal/sandbox/kube/kubetest"
	"github.com/agent-spaces/spaces/protocol"
)

// It is not parallel, since a default class is the whole cluster's.
func TestFilesOutliveAnEvictionWhereTheClusterHasADefaultClass(t *testing.T) {
	options := kubetest.Options(t, kubetest.Namespace(t))
	options.StorageClass = ""
	s := siteOf(t, options)
	earlier := s.open()
	if !earlier.Traits().Ephemeral {
		t.Skip("needs a cluster with no default storage class")
	}
	must(t, s.startKept(earlier, "earlier").Guest().Close())

	class := kubetest.StorageClass(t, 1)
	kubetest.Kubectl(t,
		fmt.Sprintf(
			`{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "kubernetes.io/no-provisioner",
		"metadata": {"name": %q, "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}`, class),
		"create", "-f", "-")
	t.Cleanup(func() { s.kubectl("delete", "storageclass", class) })
	var backend kube.Backend
	eventually(t, "the API server knows the class", func() bool {
		backend = s.open()
		return !backend.Traits().Ephemeral
	})

	lasting := s.startKept(backend, "lasting")
	lasting.expect("echo also > /var/tmp/f", "")
	const requests = `{.metadata.annotations.cluster-autoscaler\.kubernetes\.io/safe-to-evict} ` +
		`{.metadata.annotations.karpenter\.sh/do-not-disrupt}`
	if got := s.pod("lasting", requests); got != "false true" {
		t.Errorf("the pod tells autoscalers %q", got)
	}
	s.evict("lasting")
	<-lasting.Guest().Done()
	s.start(backend, "lasting").expect("cat f /var/tmp/f", "mine\nalso")

	// A space from before has no volume, and an older release's pod no annotations.
	s.kubectl("annotate", "pod", s.podName("earlier"),
		"cluster-autoscaler.kubernetes.io/safe-to-evict-", "karpenter.sh/do-not-disrupt-")
	old := s.start(backend, "earlier")
	limits := s.spec.Limits
	limits.MemoryMB *= 2
	wantError(t, old.SetLimits(t.Context(), limits), protocol.CodeNotSupported, "no volume")
	old.expect("cat f; "+sleepers, "mine\n300")
	if got := s.pod("earlier", requests); got != "false true" {
		t.Errorf("the earlier pod tells autoscalers %q", got)
	}

	s.kubectl("create", "quota", "none", "--hard", "persistentvolumeclaims=0")
	if s.open().Traits().Ephemeral {
		t.Error("a spent quota turned volumes off")
	}
	s.options.StorageClass = kube.NoStorageClass
	if !s.open().Traits().Ephemeral {
		t.Error("volumes cannot be turned off")
	}
}
