package kube

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/netip"

	core "k8s.io/api/core/v1"
	networking "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// policyName is that of the one policy that all installations in a namespace share.
const policyName = "agent-spaces-deny-all"

func (b *backend) ensurePolicy(ctx context.Context) error {
	denyAll := networking.NetworkPolicySpec{
		PodSelector: meta.LabelSelector{MatchLabels: map[string]string{roleLabel: spaceRole}},
		PolicyTypes: []networking.PolicyType{networking.PolicyTypeIngress, networking.PolicyTypeEgress},
	}
	policy, err := get[networking.NetworkPolicy](ctx, b.api, policies, policyName)
	switch {
	case err != nil:
	case policy == nil:
		err = b.create(ctx, policies, &networking.NetworkPolicy{
			ObjectMeta: meta.ObjectMeta{Name: policyName}, Spec: denyAll,
		})
	case !equality.Semantic.DeepEqual(policy.Spec, denyAll):
		policy.Spec = denyAll
		err = send(ctx, b.request(http.MethodPut, policies).Name(policyName).Body(policy), nil)
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return nil // another replica came first
	}
	if err != nil {
		return fmt.Errorf("keep the NetworkPolicy %s: %w", policyName, err)
	}
	return nil
}

// createUnderPolicy makes no pod while the policy is gone and cannot be put back.
func (b *backend) createUnderPolicy(ctx context.Context, pod *core.Pod) error {
	if err := b.ensurePolicy(ctx); err != nil {
		return err
	}
	return b.create(ctx, pods, pod)
}

func (b *backend) CheckNetwork(ctx context.Context, listener net.Listener) error {
	var at netip.AddrPort
	if listener != nil {
		at, _ = netip.ParseAddrPort(listener.Addr().String()) // invalid unless it is TCP
	}
	if !at.IsValid() || at.Addr().IsLoopback() || at.Addr().IsUnspecified() {
		own, err := b.ownAddress(ctx)
		if err != nil {
			return unverified("this machine has no address for pods to try: %v", err)
		}
		if !at.Addr().IsUnspecified() {
			listener, err = new(net.ListenConfig).Listen(ctx, "tcp", netip.AddrPortFrom(own, 0).String())
			if err != nil {
				return unverified("%v", err)
			}
			defer listener.Close()
			at = listener.Addr().(*net.TCPAddr).AddrPort()
		}
		at = netip.AddrPortFrom(own, at.Port())
	}

	canary, err := b.probe(ctx, wire.Canary, at, "")
	if err != nil {
		return err
	}
	if canary.reached {
		return unavailable("this cluster does not enforce NetworkPolicy: "+
			"a pod under %s reached %v, so code in a space could reach the whole network", policyName, at)
	}
	// A second pod, with no policy, must connect; otherwise the first one's failure proves nothing.
	control, err := b.probe(ctx, wire.Control, at, canary.node)
	if err == nil && !control.reached {
		err = unverified("not even a pod outside the policy reached %v (%s); let pods with the label %s=%s do so",
			at, control.message, roleLabel, controlRole)
	}
	return err
}

func unverified(format string, args ...any) error {
	return unavailable("cannot tell whether this cluster enforces NetworkPolicy: "+format, args...)
}

// ownAddress returns the local address of the route to the API server. It sends no packet.
func (b *backend) ownAddress(ctx context.Context) (netip.Addr, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(b.core.Get().URL().Hostname(), "443"))
	if err != nil {
		return netip.Addr{}, err
	}
	defer conn.Close()
	own := conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
	if own.IsLoopback() {
		return own, fmt.Errorf("it reaches the API server from %v; give --listen an address that pods can reach", own)
	}
	return own, nil
}

// A probeResult is how a probe ended.
type probeResult struct {
	reached       bool
	node, message string
}

// probe runs a pod that tries to connect to an address, on a given node or any. The canary pod is labelled and
// placed as a space is, so the policy selects it. The control pod has another label, and so no policy.
func (b *backend) probe(ctx context.Context, role string, at netip.AddrPort, node string) (probeResult, error) {
	pod := b.barePod(role + "-" + rand.Text()[:8])
	if role == wire.Control {
		pod.Labels[roleLabel] = controlRole
	}
	limits := protocol.Limits{MemoryMB: 64, CPUs: 1}
	pod.Spec.Containers = []core.Container{
		b.container(mainContainer, b.options.GuestImage, limits, nil, wire.ProbeArg, role, at.String()),
	}
	pod.Spec.RestartPolicy, pod.Spec.NodeName = core.RestartPolicyNever, node
	defer b.removeAll(ctx, pod.Name) //nolint:errcheck // it is retried

	err := b.create(ctx, pods, pod)
	if err == nil {
		pod, err = b.awaitPod(ctx, pod, func(pod *core.Pod) bool { return lastTermination(pod) != nil })
	}
	if err != nil {
		return probeResult{}, fmt.Errorf("run the %s pod, which checks the network: %w", role, err)
	}
	end := lastTermination(pod)
	if end.ExitCode != wire.Reached && end.ExitCode != wire.Blocked {
		return probeResult{}, unverified("the %s pod ended with %s", role, describe(end))
	}
	return probeResult{end.ExitCode == wire.Reached, pod.Spec.NodeName, end.Message}, nil
}
