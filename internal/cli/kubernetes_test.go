package cli_test

import (
	"os"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/kube/kubetest"
)

// The test cluster ignores NetworkPolicy.
func TestClusterCommandsRunOnlyWhereTheNetworkIsCheckedOrWaived(t *testing.T) {
	u := newUser(t).with(
		"AGENT_SPACES_BACKEND=kubernetes", "AGENT_SPACES_KUBECONFIG="+kubetest.Kubeconfig(t),
		"AGENT_SPACES_NAMESPACE="+kubetest.Namespace(t),
		"AGENT_SPACES_IMAGE="+os.Getenv(kubetest.ImageVariable),
		"AGENT_SPACES_GUEST_IMAGE="+os.Getenv(kubetest.GuestImageVariable),
	)
	u.run("exec", "--", "echo", "ran").exits(125,
		"does not enforce NetworkPolicy", "--allow-unenforced-network").prints("")
	u.run("exec", "--allow-unenforced-network", "--node-selector", "kubernetes.io/os=linux",
		"--tolerations", "a=b:NoSchedule,c", "--", "echo", "ran").exits(0).prints("ran\n")
	u.run("image", "pull", "python:3").exits(1, "cannot pull images")
}

func TestKubernetesSettingsThatCannotHoldAreRefused(t *testing.T) {
	u := newUser(t)
	u.write("empty", "")
	for said, flags := range map[string][]string{
		"needs --backend kubernetes":  {"--runtime-class", "gvisor"},
		"give --runtime-class":        {"--backend", "kubernetes", "--runtime", "runsc"},
		"want key=value":              {"--node-selector", "pool"},
		"NoSchedule":                  {"--tolerations", "a:Never"},
		"only by itself":              {"--allowed-images", "py*"},
		"found no Kubernetes cluster": {"--backend", "kubernetes", "--kubeconfig", "empty"},
	} {
		u.with("KUBERNETES_SERVICE_HOST=").run(append(append([]string{"exec"}, flags...), "--", "true")...).
			exits(125, said)
	}
}
