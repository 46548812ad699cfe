package guestclient

import (
	"context"
	"slices"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Usage returns what the workload takes up. No figure is negative, and the ports are valid and in order.
func (c *Client) Usage(ctx context.Context) (wire.Usage, error) {
	var reported wire.Usage
	if err := c.roundTrip(ctx, wire.Request{Method: wire.Measure}, &reported); err != nil {
		return wire.Usage{}, err
	}
	ports := slices.DeleteFunc(reported.Ports, func(port int) bool { return port < 1 || port > 65535 })
	slices.Sort(ports)
	ports = slices.Compact(ports)
	return wire.Usage{
		Memory: max(0, reported.Memory), Disk: max(0, reported.Disk),
		CPU: max(0, reported.CPU), Threads: max(0, reported.Threads),
		Ports: ports[:min(len(ports), wire.MaxPorts)],
	}, nil
}
