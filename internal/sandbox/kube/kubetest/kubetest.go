// Package kubetest gives tests a real Kubernetes backend.
package kubetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/kube"
)

// The variables that name a cluster for tests, which is never the user's own by
// default, an image on its nodes with bash and python3, and the guest's image.
const (
	KubeconfigVariable = "SPACES_TEST_KUBECONFIG"
	ImageVariable      = "SPACES_TEST_CLUSTER_IMAGE"
	GuestImageVariable = "SPACES_TEST_GUEST_IMAGE"
)

// Kubeconfig returns the path of an administrator's, for the test cluster.
func Kubeconfig(t testing.TB) string {
	t.Helper()
	path := os.Getenv(KubeconfigVariable)
	if path == "" {
		t.Skipf("needs a Kubernetes cluster in %s, which make test-all provides", KubeconfigVariable)
	}
	return path
}

// Kubectl runs that program, and returns what it printed.
func Kubectl(t testing.TB, input string, args ...string) string {
	t.Helper()
	var complaint bytes.Buffer
	//nolint:noctx // clean-ups use it too
	command := exec.Command("kubectl", append([]string{"--kubeconfig", Kubeconfig(t)}, args...)...)
	command.Stdin, command.Stderr = strings.NewReader(input), &complaint
	output, err := command.Output()
	if err != nil {
		t.Fatalf("kubectl %q: %v\n%s", args, err, &complaint)
	}
	return strings.TrimSpace(string(output))
}

// Namespace makes one that enforces Pod Security's baseline, and removes it when the test ends.
func Namespace(t testing.TB) string {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:8])
	Kubectl(t,
		fmt.Sprintf(
			`{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": `+
				`%q, "labels": {"pod-security.kubernetes.io/enforce": "baseline"}}}`, name),
		"create", "-f", "-")
	t.Cleanup(func() { Kubectl(t, "", "delete", "namespace", name, "--wait=false") })
	// No pod is admitted until a controller has made this.
	Kubectl(t, "", "wait", "--for=create", "serviceaccount/default", "--namespace", name, "--timeout=1m")
	return name
}

// StorageClass makes a class of that many volumes of 4 GiB, each for one use. They are directories of the node.
func StorageClass(t testing.TB, volumes int) string {
	t.Helper()
	class := "test-" + strings.ToLower(rand.Text()[:8])
	var manifests strings.Builder
	for i := range volumes {
		fmt.Fprintf(&manifests,
			`{"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "%[1]s-%[2]d", "labels": {"class": %[1]q}},
			"spec": {"storageClassName": %[1]q, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "4Gi"},
			"hostPath": {"path": "/var/lib/spaces-test/%[1]s/%[2]d", "type": "DirectoryOrCreate"}}}`, class, i)
	}
	Kubectl(t, manifests.String(), "create", "--validate=false", "-f", "-")
	t.Cleanup(func() { Kubectl(t, "", "delete", "--raw", "/api/v1/persistentvolumes?labelSelector=class="+class) })
	return class
}

// Options returns those of a new installation in a namespace, whose owners all live and whose pods have no volumes.
func Options(t testing.TB, namespace string) kube.Options {
	t.Helper()
	return kube.Options{
		Installation: strings.ToLower(rand.Text()[:8]), OwnerID: "test", Alive: func(string) bool { return true },
		Kubeconfig: Kubeconfig(t), Namespace: namespace,
		GuestImage: os.Getenv(GuestImageVariable), DefaultImage: os.Getenv(ImageVariable),
		StorageClass: kube.NoStorageClass,
	}
}

// Open returns a backend that closes when the test ends.
func Open(t testing.TB, options kube.Options) kube.Backend {
	t.Helper()
	backend, err := kube.Open(context.Background(), options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := backend.Close(); err != nil {
			t.Error(err)
		}
	})
	return backend
}
