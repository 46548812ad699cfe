package kube_test

import (
	"testing"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/kube/kubetest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
)

func TestConformance(t *testing.T) {
	sandboxtest.Run(t, func(t testing.TB, _ datadir.Dir, _ *datadir.Owner) sandbox.Backend {
		const moreThanItsSpaces = 130
		class := kubetest.StorageClass(t, moreThanItsSpaces)
		options := kubetest.Options(t, kubetest.Namespace(t))
		options.StorageClass, options.AllowedImages = class, []string{"agent-spaces/*"}
		return kubetest.Open(t, options)
	})
}
