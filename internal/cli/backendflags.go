package cli

import (
	"cmp"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/internal/sandbox/kube"
)

// checkRuntimeFlag refuses a container runtime that was asked for and would have no effect.
func checkRuntimeFlag(flags *pflag.FlagSet) error {
	remote, _ := flags.GetBool("remote")
	for _, name := range []string{"runtime", "runtime-class"} {
		if flags.Changed(name) && (remote || flags.Changed("space")) {
			return fmt.Errorf("--%s is for local spaces; a server's is set by: spaces serve --%[1]s", name)
		}
	}
	return nil
}

// runtime returns the container runtime that the settings ask for: Docker's, or a Kubernetes RuntimeClass.
func (a *app) runtime() string { return cmp.Or(a.config.Runtime, a.config.Kubernetes.RuntimeClass) }

// useBackend overrides the settings with the backend of a space that exists.
func (a *app) useBackend(name, runtime string) {
	a.config.Backend, a.config.Runtime, a.config.Kubernetes.RuntimeClass = name, runtime, ""
	if name == kube.Name {
		a.config.Runtime, a.config.Kubernetes.RuntimeClass = "", runtime
	}
}
