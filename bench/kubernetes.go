package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// A cluster is a namespace and a database that last as long as one benchmark.
type cluster struct {
	*rig
	namespace, image, database string
}

func (r *rig) withCluster(ctx context.Context, use func(cluster) error) error {
	c := cluster{
		r, fmt.Sprint("spaces-bench-", time.Now().UnixMilli()),
		os.Getenv("SPACES_TEST_CLUSTER_IMAGE"), os.Getenv("SPACES_TEST_POSTGRES"),
	}
	if os.Getenv("SPACES_TEST_KUBECONFIG") == "" || c.database == "" {
		return skipped(
			"needs a cluster in SPACES_TEST_KUBECONFIG and a database " +
				"in SPACES_TEST_POSTGRES, which make bench provides")
	}
	if _, err := c.kubectl(ctx, "create", "namespace", c.namespace); err != nil {
		return err
	}
	_, err := c.kubectl(ctx, "wait", "--for=create", "serviceaccount/default")
	if err == nil {
		err = use(c)
	}
	_, notRemoved := c.kubectl(context.WithoutCancel(ctx), "delete",
		"namespace", c.namespace, "--wait="+fmt.Sprint(!r.quick))
	return errors.Join(err, notRemoved)
}

func (c cluster) kubectl(ctx context.Context, args ...string) (string, error) {
	args = append([]string{"--kubeconfig", os.Getenv("SPACES_TEST_KUBECONFIG"), "--namespace", c.namespace}, args...)
	stdout, err := output(exec.CommandContext(ctx, "kubectl", args...))
	return string(stdout), err
}

// withReplica runs one for as long as use takes.
func (c cluster) withReplica(ctx context.Context, use func(server) error, flags ...string) error {
	return c.withServerIn(ctx, append([]string{
		"--backend=kubernetes", "--kubeconfig", os.Getenv("SPACES_TEST_KUBECONFIG"),
		"--namespace", c.namespace, "--allow-unenforced-network",
		"--image", c.image, "--guest-image", os.Getenv("SPACES_TEST_GUEST_IMAGE"), "--database", c.database,
	}, flags...), use)
}

// startPod returns once a bare pod of the spaces' image runs.
func (c cluster) startPod(ctx context.Context, name string) error {
	_, err := c.kubectl(ctx, "run", name, "--image", c.image, "--restart=Never", "--", "sleep", "600")
	if err == nil {
		_, err = c.kubectl(ctx, "wait", "--for=condition=Ready", "--timeout=2m", "pod/"+name)
	}
	return err
}

func (c cluster) removePod(ctx context.Context, name string) error {
	_, err := c.kubectl(ctx, "delete", "pod", name, "--grace-period=1", "--wait="+fmt.Sprint(!c.quick))
	return err
}

func (c cluster) echoInPod(ctx context.Context, name string) error {
	stdout, err := c.kubectl(ctx, "exec", name, "--", "bash", "-c", echo.command)
	if err == nil && stdout != echo.want {
		err = fmt.Errorf("printed %q, want %q", stdout, echo.want)
	}
	return err
}

func kubernetesCommand(ctx context.Context, r *rig) error {
	return r.withCluster(ctx, func(c cluster) error {
		if err := c.startPod(ctx, "peer"); err != nil {
			return err
		}
		r.printf("echo in a pod that is running")
		return c.withReplica(ctx, func(holder server) error {
			return c.withReplica(ctx, func(other server) error {
				return withSpace(ctx, holder.Client, func(id string) error {
					return r.compare(ctx, schedule{
						rounds: 10, callsPerTurn: 10, pause: 100 * time.Millisecond,
					}, []contender{
						{
							name: "kubectl exec",
							work: func(ctx context.Context) error { return c.echoInPod(ctx, "peer") },
						},
						{
							name: "a run at the space's replica", goal: 0.1,
							work: func(ctx context.Context) error { return echo.in(ctx, holder.Client, id) },
						},
						{
							name: "a run at another replica", goal: 0.1,
							work: func(ctx context.Context) error { return echo.in(ctx, other.Client, id) },
						},
					})
				})
			}, noPool)
		}, noPool)
	})
}

func kubernetesCreate(ctx context.Context, r *rig) error {
	return r.withCluster(ctx, func(c cluster) error {
		return c.withReplica(ctx, func(one server) error {
			r.printf("a first echo in a new pod")
			made := 0
			name := func() string { return fmt.Sprint("peer-", made) }
			poolIsFull := func(ctx context.Context) error {
				return one.awaitMetric(ctx, "agent_spaces_pool_sandboxes", 2)
			}
			pooled := creating("create from the pool and first run", one.Client, "", echo, 0.1)
			pooled.before = poolIsFull
			return r.compare(ctx, schedule{rounds: 10, callsPerTurn: 1}, []contender{{
				name: "kubectl run, wait and exec", before: poolIsFull,
				work: func(ctx context.Context) error {
					made++
					if err := c.startPod(ctx, name()); err != nil {
						return err
					}
					return c.echoInPod(ctx, name())
				},
				after: func(ctx context.Context) error { return c.removePod(ctx, name()) },
			}, pooled})
		}, "--pool-size=2")
	})
}
