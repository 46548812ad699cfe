package replica_test

import (
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/internal/sandbox/kube/kubetest"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/internal/testkit/linktest"
	"github.com/agent-spaces/spaces/protocol"
)

// A fleet is real servers on one PostgreSQL and one namespace of a real cluster.
type fleet struct {
	*testing.T
	namespace string
	postgres  *storetest.Postgres
}

func newFleet(t *testing.T) *fleet {
	t.Parallel()
	return &fleet{t, kubetest.Namespace(t), storetest.StartPostgres(t)}
}

// A node is one replica, with its own ways to the database and the API server.
type node struct {
	*clitest.Server
	database, cluster *linktest.Link
}

func (f *fleet) serve(env []string, flags ...string) node {
	f.Helper()
	database, err := url.Parse(f.postgres.URL)
	f.must(err)
	apiServer, err := url.Parse(f.kubectl("config", "view", "--minify", "-o", "jsonpath={.clusters[0].cluster.server}"))
	f.must(err)
	n := node{database: linktest.To(f, database.Host), cluster: linktest.To(f, apiServer.Host)}
	database.Host = n.database.Address

	kubeconfig := filepath.Join(f.TempDir(), "kubeconfig")
	f.must(os.WriteFile(kubeconfig, []byte(f.kubectl("config", "view", "--minify", "--flatten")), 0o600))
	f.kubectl("--kubeconfig", kubeconfig, "config", "set-cluster",
		f.kubectl("config", "view", "--minify", "-o", "jsonpath={.clusters[0].name}"),
		"--server=https://"+n.cluster.Address, "--tls-server-name="+apiServer.Hostname())
	n.Server = clitest.Serve(f, env, append([]string{
		"--database", database.String(), "--backend=kubernetes", "--kubeconfig",
		kubeconfig, "--namespace", f.namespace, "--allow-unenforced-network",
		"--image", os.Getenv(kubetest.ImageVariable), "--guest-image",
		os.Getenv(kubetest.GuestImageVariable), "--pool-size=0",
	}, flags...)...)
	return n
}

func (f *fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) eventually(what string, holds func() bool) {
	f.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (f *fleet) kubectl(args ...string) string {
	f.Helper()
	return kubetest.Kubectl(f, "", append([]string{"--namespace", f.namespace}, args...)...)
}

func (f *fleet) pods() []string { return strings.Fields(f.kubectl("get", "pods", "-o", "name")) }

// readiness returns the check's status, or 0.
func (n node) readiness() int {
	response, err := http.Get(n.URL + "/health/ready")
	if err != nil {
		return 0
	}
	defer response.Body.Close()
	return response.StatusCode
}

func (f *fleet) awaitReadiness(n node, status int) {
	f.Helper()
	f.eventually("the readiness check says "+http.StatusText(status), func() bool { return n.readiness() == status })
}

// newSpace returns the id of one that n holds, where a process counts in memory.
func (f *fleet) newSpace(n node) string {
	f.Helper()
	made, err := n.Client().CreateSpace(f.Context(), protocol.SpaceOptions{})
	f.must(err)
	_, err = n.Client().StartProcess(f.Context(), made.ID, protocol.ProcessOptions{Command: "sleep 3600"})
	f.must(err)
	return made.ID
}

// prints waits out what is unavailable.
func (f *fleet) prints(n node, id, command string) string {
	f.Helper()
	var (
		event protocol.Event
		err   error
	)
	f.eventually("a command runs", func() bool {
		event, err = n.Client().Exec(f.Context(), id, command)
		return protocol.CodeOf(err) != protocol.CodeUnavailable
	})
	f.must(err)
	return event.Stdout
}

func (f *fleet) wantProcessAlive(n node, id string) {
	f.Helper()
	f.prints(n, id, "true")
	running := 0
	for process, err := range n.Client().ListProcesses(f.Context(), id) {
		f.must(err)
		if process.Status == protocol.ProcessRunning {
			running++
		}
	}
	if running != 1 {
		f.Errorf("space %s has %d processes running, want its one", id, running)
	}
}

func shell(command string) protocol.Message {
	return protocol.Message{Operations: []protocol.Operation{{Type: protocol.OpShell, Command: command}}}
}
