package engine

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"slices"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/kube"
)

func (e *Engine) openKubernetes(ctx context.Context) (sandbox.Backend, error) {
	installation, alive, err := e.installation()
	if err != nil {
		return nil, err
	}
	settings := e.options.Settings.Kubernetes
	options := kube.Options{
		Installation: installation, OwnerID: e.Owner().ID, Alive: alive,
		Kubeconfig: settings.Kubeconfig, Namespace: settings.Namespace,
		GuestImage:    settings.GuestImage,
		AllowedImages: slices.Concat(settings.AllowedImages, e.options.Settings.AllowImages),
		StorageClass:  settings.StorageClass, RuntimeClass: settings.RuntimeClass,
		NodeSelector: settings.NodeSelector, PullSecrets: settings.PullSecrets, PullPolicy: settings.PullPolicy,
	}
	for _, toleration := range settings.Tolerations {
		options.Tolerations = append(options.Tolerations, kube.Toleration(toleration))
	}
	return kube.Open(ctx, options)
}

// installation returns the id that labels the pods of this process and its peers, and a test for whether a pod's
// owner is alive. Replicas share a database, and other processes a data directory.
func (e *Engine) installation() (id string, alive func(ownerID string) bool, err error) {
	if member := e.options.Service.Member; member != nil {
		return member.Installation(), member.Alive, nil
	}
	dir := e.options.Service.Dir
	id, err = dir.ID(datadir.InstallationFile)
	return id, dir.Alive, err
}

// CheckNetwork checks that a Kubernetes cluster enforces NetworkPolicy, and must pass before any code runs in a
// space. listener and log may be nil.
func (e *Engine) CheckNetwork(ctx context.Context, listener net.Listener, log *slog.Logger) error {
	cluster, ok := e.Backend.(kube.Backend)
	if !ok {
		return nil
	}
	if e.options.Settings.Kubernetes.AllowUnenforcedNetwork {
		if log != nil {
			log.Warn(
				"NetworkPolicy was not checked; " +
					"unless the cluster enforces it, code in a space can reach the whole network")
		}
		return nil
	}
	if err := cluster.CheckNetwork(ctx, listener); err != nil {
		return fmt.Errorf("%w\nto go on without this check, give --allow-unenforced-network", err)
	}
	return nil
}
