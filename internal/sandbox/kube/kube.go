// Package kube is the backend that runs each sandbox as a pod of a Kubernetes
// cluster. An init container copies the guest into the pod.
//
// Every connection to a guest is an exec through the API server. So no pod
// listens on a port, the deny-all NetworkPolicy needs no exception, and the
// cluster's RBAC decides who may connect. An attach would copy the stream to
// the pod's log.
package kube

import (
	"context"
	"net"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

// Name is the backend's name in settings.
const Name = "kubernetes"

// NoStorageClass is the StorageClass that keeps a sandbox's files in its pod.
const NoStorageClass = "none"

// Options configure Open.
type Options struct {
	// Installation marks all that the backend makes, and it touches nothing else. It is a label value.
	Installation string
	// OwnerID owns the sandboxes until they are kept, and Alive says whether an owner still runs.
	OwnerID string
	Alive   func(ownerID string) bool

	// Kubeconfig defaults to what kubectl would use, and then to the pod's own account.
	Kubeconfig string
	// Namespace defaults to that of the kubeconfig's context, or the pod's own.
	Namespace string
	// GuestImage has the guest as its entrypoint.
	GuestImage string
	// DefaultImage defaults to the standard image.
	DefaultImage string
	// AllowedImages are those that an ordinary key may name beside the default.
	// Each is a name, REPOSITORY:*, PATH/* or *.
	AllowedImages []string
	// StorageClass gives a sandbox a volume that outlives its pod.
	// It defaults to the cluster's default class, if there is one.
	StorageClass string
	RuntimeClass string
	NodeSelector map[string]string
	Tolerations  []Toleration
	// PullSecrets names secrets of the namespace.
	PullSecrets []string
	// PullPolicy is Always or IfNotPresent, for every tag. Empty is Always, and IfNotPresent if that fails.
	PullPolicy string
}

// A Toleration lets pods onto nodes with a taint. An empty Value or Effect matches any.
type Toleration struct{ Key, Value, Effect string }

// A Backend is what Open returns.
type Backend interface {
	sandbox.Backend

	// CheckNetwork returns nil only if it has seen the cluster keep a space's pod
	// from a listener that another pod reaches. Nothing need accept on the listener.
	// In place of nil, or one on loopback, it listens for itself.
	CheckNetwork(ctx context.Context, listener net.Listener) error
}
