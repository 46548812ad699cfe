package cli

import (
	"context"
	"fmt"
	"log/slog"
	"net"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/kube"
)

func (a *app) openKubernetes(ctx context.Context, dir datadir.Dir, owner *datadir.Owner) (sandbox.Backend, error) {
	installation, alive, err := a.fellows(dir)
	if err != nil {
		return nil, err
	}
	settings := a.config.Kubernetes
	options := kube.Options{
		Installation: installation, OwnerID: owner.ID, Alive: alive,
		Kubeconfig: settings.Kubeconfig, Namespace: settings.Namespace, GuestImage: settings.GuestImage, AllowedImages: settings.AllowedImages,
		StorageClass: settings.StorageClass, RuntimeClass: settings.RuntimeClass, NodeSelector: settings.NodeSelector, PullSecrets: settings.PullSecrets,
	}
	for _, toleration := range settings.Tolerations {
		options.Tolerations = append(options.Tolerations, kube.Toleration(toleration))
	}
	return kube.Open(ctx, options)
}

// checkNetwork must pass before any code runs in a space. A command with no listener, or no log, gives nil.
func (a *app) checkNetwork(ctx context.Context, backend sandbox.Backend, listener net.Listener, log *slog.Logger) error {
	cluster, ok := backend.(kube.Backend)
	if !ok {
		return nil
	}
	if a.config.Kubernetes.AllowUnenforcedNetwork {
		if log != nil {
			log.Warn("NetworkPolicy was not checked; unless the cluster enforces it, code in a space can reach the whole network")
		}
		return nil
	}
	if err := cluster.CheckNetwork(ctx, listener); err != nil {
		return fmt.Errorf("%w\nto go on without this check, give --allow-unenforced-network", err)
	}
	return nil
}
