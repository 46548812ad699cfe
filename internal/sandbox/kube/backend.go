package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

// reconcileInterval is how often the backend checks the cluster, and retries the removals that failed.
const reconcileInterval = 2 * time.Second

type backend struct {
	*api
	options Options
	site    string
	// volumes is set if there is a storage class.
	volumes    bool
	stop       context.CancelFunc
	background sync.WaitGroup
	retrying   sync.Mutex

	mu sync.Mutex
	// healthErr is why the cluster did not answer when last asked.
	healthErr error
	// retryQueue holds the removals that have failed, by the name of their objects.
	retryQueue map[string]*pendingRemoval
	// kept holds the ids that this process knows to have had kept files. A pod can go without a trace.
	kept map[string]bool
}

// Open connects to the cluster, puts the network policy in place, and removes what dead owners left.
func Open(ctx context.Context, options Options) (Backend, error) {
	client, err := connect(options.Kubeconfig, options.Namespace)
	if err != nil {
		return nil, fmt.Errorf("connect to Kubernetes: %w", err)
	}
	b := &backend{api: client, options: options, retryQueue: map[string]*pendingRemoval{}, kept: map[string]bool{}}
	if b.site, err = b.namespaceID(ctx); err != nil {
		return nil, fmt.Errorf("look up the namespace %s: %w", b.namespace, err)
	}
	if err := b.ensurePolicy(ctx); err != nil {
		return nil, err
	}
	if b.volumes, err = b.hasStorageClass(ctx); err != nil {
		return nil, err
	}
	if err := b.Sweep(ctx); err != nil {
		return nil, err
	}
	ctx, b.stop = context.WithCancel(context.WithoutCancel(ctx))
	b.background.Go(func() {
		for sleep(ctx, reconcileInterval) == nil {
			b.reconcile(ctx)
		}
	})
	return b, nil
}

// reconcile restores the NetworkPolicy, which doubles as the health check, and retries failed removals.
func (b *backend) reconcile(ctx context.Context) {
	err := b.ensurePolicy(ctx)
	b.mu.Lock()
	b.healthErr = err
	b.mu.Unlock()
	if err == nil {
		_ = b.retryRemovals(ctx) // what fails stays in the queue
	}
}

func (b *backend) CheckHealthy() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.healthErr
}

// Close fails if a queued removal still fails. A later Sweep finds what was not kept.
func (b *backend) Close() error {
	b.stop()
	b.background.Wait()
	defer b.requests.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	if err := b.retryRemovals(ctx); err != nil {
		return fmt.Errorf("remove pods: %w", err)
	}
	return nil
}

func (b *backend) Images() sandbox.Images { return images{b.options.AllowedImages} }

func (b *backend) Traits() sandbox.Traits {
	isolation := "Kubernetes pods in the namespace " + b.namespace
	if class := b.options.RuntimeClass; class != "" {
		isolation += ", of the RuntimeClass " + class
	}
	if !b.volumes {
		isolation += "; with no storage class, a space's files end with its pod"
	}
	return sandbox.Traits{
		Backend: Name, DefaultImage: cmp.Or(b.options.DefaultImage, sandbox.StandardImage), Isolation: isolation,
		WhyCold: "only the native backend has them",
		Memory:  sandbox.Guarantee{Enforcement: sandbox.Hard, Means: "the container's limit"},
		CPU:     sandbox.Guarantee{Enforcement: sandbox.Hard, Means: "the container's limit"},
		Processes: sandbox.Guarantee{
			Enforcement: sandbox.Monitored, Means: "the guest counts them, and kills what passes the limit",
			Fix: "set podPidsLimit on the kubelets, as a hard bound for all pods",
		},
		Disk: sandbox.Guarantee{
			Enforcement: sandbox.Monitored, Means: "the guest counts the files, and kills the workload past the limit",
		},
		Ephemeral: !b.volumes, NoSnapshots: true, RootUser: true, Detachable: true, Cluster: Name + "/" + b.site,
		WhyEphemeral: "a space's files end with its pod; the server needs a --storage-class for that",
		RootStopLoss: "its pod was stopped, with what it had outside /workspace, /home/agent, /tmp and /var/tmp",
	}
}

// list returns the installation's pods and claims that match a label selector.
func (b *backend) list(ctx context.Context, selector string) ([]core.Pod, []core.PersistentVolumeClaim, error) {
	selector = installationLabel + "=" + b.options.Installation + "," + selector
	var podList core.PodList
	var claimList core.PersistentVolumeClaimList
	err := send(ctx, b.request(http.MethodGet, pods).Param("labelSelector", selector), &podList)
	if err == nil {
		err = send(ctx, b.request(http.MethodGet, claims).Param("labelSelector", selector), &claimList)
	}
	return podList.Items, claimList.Items, err
}

// Kept includes a pod that has failed and lost its files, since it waits for Remove too.
func (b *backend) Kept(ctx context.Context) (ids []string, err error) {
	podList, claimList, err := b.list(ctx, keptLabel)
	for _, pod := range podList {
		if pod.DeletionTimestamp == nil {
			ids = append(ids, pod.Annotations[idAnnotation])
		}
	}
	for _, claim := range claimList {
		if claim.DeletionTimestamp == nil {
			ids = append(ids, claim.Annotations[idAnnotation])
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids), err
}

func (b *backend) Inspect(ctx context.Context, id string) (sandbox.Status, error) {
	found, err := b.find(ctx, id)
	if err != nil {
		return sandbox.Status{}, err
	}
	status := found.status()
	if status.FilesLost && b.wasKept(id) {
		status.Reason = cmp.Or(status.Reason, podDeleted)
	}
	if !status.Running {
		status.Reason = cmp.Or(status.Reason, "its pod ended or was deleted")
	}
	return status, nil
}

func (b *backend) wasKept(id string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.kept[id]
}

func (b *backend) setKept(id string, kept bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.kept[id] = true
	if !kept {
		delete(b.kept, id)
	}
}

func (b *backend) Remove(ctx context.Context, id string) error {
	b.setKept(id, false)
	return b.removeAll(ctx, b.nameOf(id))
}

// removeAll removes the claim first, since a pod that is left shows that there is more to do.
func (b *backend) removeAll(ctx context.Context, name string) error {
	return b.removeOrQueue(ctx, name, func(ctx context.Context) error {
		if err := b.remove(ctx, claims, name, nil); err != nil {
			return err
		}
		return b.remove(ctx, pods, name, nil)
	})
}

func (b *backend) Sweep(ctx context.Context) error {
	podList, claimList, err := b.list(ctx, "!"+keptLabel)
	alive := map[string]bool{b.options.OwnerID: true}
	sweep := func(resource string, object meta.ObjectMeta) {
		owner := object.Annotations[ownerAnnotation]
		if _, asked := alive[owner]; !asked {
			alive[owner] = b.options.Alive(owner)
		}
		if err == nil && !alive[owner] && object.DeletionTimestamp == nil {
			// Not if it has changed, since it may be kept by now.
			err = b.remove(ctx, resource, object.Name, &meta.Preconditions{ResourceVersion: &object.ResourceVersion})
		}
	}
	for _, claim := range claimList {
		sweep(claims, claim.ObjectMeta)
	}
	for _, pod := range podList {
		sweep(pods, pod.ObjectMeta)
	}
	if err != nil {
		return fmt.Errorf("remove the pods of dead owners: %w", err)
	}
	return nil
}
