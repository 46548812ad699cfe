package docker_test

import (
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/docker/dockertest"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
)

func TestConformance(t *testing.T) { sandboxtest.Run(t, dockertest.Open) }

func TestConformanceUnderGVisor(t *testing.T) {
	sandboxtest.Run(t, dockertest.Under(dockertest.GVisor))
}
