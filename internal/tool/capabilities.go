package tool

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/capability/module"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// DescribeCapabilities is the name of the tool that gives the signatures of a space's capabilities.
const DescribeCapabilities = "describe_capabilities"

func describeCapabilities(ctx context.Context, runner Runner, call Call, _ space.Observer) Result {
	var granted []protocol.Capability
	if runner.Capabilities != nil {
		granted = runner.Capabilities(ctx)
	}
	if call.Name != "" {
		var names []string
		granted = slices.DeleteFunc(slices.Clone(granted), func(c protocol.Capability) bool {
			names = append(names, c.Name)
			return strings.ReplaceAll(c.Name, "-", "_") != strings.ReplaceAll(call.Name, "-", "_")
		})
		if len(granted) == 0 {
			return failure(ctx, fmt.Errorf("there is no capability %.80q; the space has: %s",
				call.Name, cmp.Or(strings.Join(names, ", "), "none")))
		}
	}
	return Result{Text: cmp.Or(module.Brief(granted, "python", runner.MaxText), "[the space has no capabilities]")}
}
