package docker

import "github.com/agent-spaces/spaces/internal/sandbox"

// DistrustSizes has a backend measure files as on containerd's image store, whatever its engine has.
func DistrustSizes(opened sandbox.Backend) { opened.(*backend).engine.countsBlocks = true }
