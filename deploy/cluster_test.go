package deploy_test

import (
	"io"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/store/storetest"
	"github.com/agent-spaces/spaces/protocol"
)

// The manifests' namespaces get these names, so that no two test runs meet.
var serverNamespace, podsNamespace = repository + "-server", repository + "-pods"

const adminKey = "ask_only-for-this-test"

func clusterSetting(t *testing.T, variable string) string {
	t.Helper()
	value := os.Getenv(variable)
	if value == "" {
		t.Skipf("needs a cluster, with %s set, which make test-all provides", variable)
	}
	return value
}

// relayDatabase returns the URL by which pods reach a database on this machine's loopback.
func relayDatabase(t *testing.T, database string, apiServer *url.URL) string {
	t.Helper()
	route, err := net.Dial("udp", apiServer.Host) // sends nothing
	must(t, err)
	defer route.Close()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: route.LocalAddr().(*net.UDPAddr).IP})
	must(t, err)
	t.Cleanup(func() { must(t, listener.Close()) })
	address, err := url.Parse(database)
	must(t, err)
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func(target string) {
		for pod, err := listener.Accept(); err == nil; pod, err = listener.Accept() {
			if server, err := net.Dial("tcp", target); err == nil {
				go pass(pod, server)
				go pass(server, pod)
			} else {
				_ = pod.Close()
			}
		}
	}(address.Host)
	address.Host = listener.Addr().String()
	return address.String()
}

// install applies the kustomization, and returns once its replicas are ready.
func install(t *testing.T) terminal {
	t.Helper()
	sh := atEngine(t)
	sh.env = append(sh.env, "KUBECONFIG="+clusterSetting(t, "SPACES_TEST_KUBECONFIG"), "KUBECACHEDIR="+t.TempDir())
	need(t, "kubectl")
	apiServer, err := url.Parse(
		sh.run("kubectl", "config", "view", "--minify", "--output", "jsonpath={.clusters[0].cluster.server}"))
	must(t, err)
	// The Secret's variables win over the ConfigMap's. The last three stand in for what the test cluster lacks.
	settings := []string{
		"AGENT_SPACES_DATABASE=" + relayDatabase(t, storetest.StartPostgres(t).URL, apiServer),
		"AGENT_SPACES_API_KEY=" + adminKey,
		"AGENT_SPACES_IMAGE=" + clusterSetting(t, "SPACES_TEST_CLUSTER_IMAGE"),
		"AGENT_SPACES_GUEST_IMAGE=" + clusterSetting(t, "SPACES_TEST_GUEST_IMAGE"),
		"AGENT_SPACES_POOL_SIZE=0",
		"KUBERNETES_SERVICE_HOST=" + apiServer.Hostname(), "KUBERNETES_SERVICE_PORT=" + apiServer.Port(),
		"AGENT_SPACES_ALLOW_UNENFORCED_NETWORK=true",
	}

	buildImage(t)
	dir := t.TempDir()
	archive := filepath.Join(dir, "image.tar")
	manifests := filepath.Join(dir, "manifests.yaml")
	secret := filepath.Join(dir, "secret.env")
	sh.run("docker", "save", "--output", archive, serverImage)
	sh.run("test/local-cluster", "load", clusterSetting(t, "SPACES_TEST_CLUSTER"), archive, "agent-spaces:dev")
	rendered := strings.NewReplacer("agent-spaces-server", serverNamespace, "agent-spaces-pods", podsNamespace).
		Replace(sh.run("kubectl", "kustomize", "deploy/kubernetes"))
	must(t, os.WriteFile(manifests, []byte(rendered), 0o600),
		os.WriteFile(secret, []byte(strings.Join(settings, "\n")), 0o600))

	t.Cleanup(func() {
		if t.Failed() {
			for _, args := range [][]string{
				{"get", "events"}, {
					"logs", "--selector", "app.kubernetes.io/name=agent-spaces", "--prefix", "--tail", "30",
				},
			} {
				t.Log(sh.try(append([]string{"kubectl", "--namespace", serverNamespace}, args...)...))
			}
		}
		sh.run("kubectl", "delete", "namespace", "--wait=false", "--ignore-not-found", serverNamespace, podsNamespace)
	})
	sh.run("kubectl", "apply", "--warnings-as-errors", "--filename", manifests)
	sh.run("kubectl", "--namespace", serverNamespace, "create",
		"secret", "generic", "agent-spaces", "--from-env-file", secret)
	sh.run("kubectl", "--namespace", serverNamespace, "rollout", "status",
		"deployment/agent-spaces", "--timeout", waitTimeout.String())
	return sh
}

func TestClusterRunsTheManifestsUnderTheirRBAC(t *testing.T) {
	t.Parallel()
	sh := install(t)

	var replicas []*client.Client
	for address := range strings.FieldsSeq(sh.run("kubectl", "--namespace", serverNamespace, "get", "endpointslices",
		"--output", "jsonpath={.items[*].endpoints[*].addresses[0]}")) {
		replica, err := client.New(client.Options{
			BaseURL: "http://" + net.JoinHostPort(address, "3000"), APIKey: adminKey,
		})
		must(t, err)
		replicas = append(replicas, replica)
	}
	if len(replicas) != 2 {
		t.Fatalf("the Service has %d replicas behind it", len(replicas))
	}
	space, err := replicas[0].CreateSpace(t.Context(), protocol.SpaceOptions{})
	must(t, err)
	for i, want := range []string{"1\n", "2\n"} {
		event, err := replicas[i].Exec(t.Context(), space.ID, "echo >>visits; wc -l <visits")
		if err != nil || event.Stdout != want {
			t.Errorf("through replica %d: %+v, %v", i, event, err)
		}
	}
	if pods := sh.run("kubectl", "--namespace", podsNamespace, "get", "pods", "--output", "name"); pods == "" {
		t.Error("the space's pod is not in the spaces' namespace")
	}
	must(t, replicas[1].DestroySpace(t.Context(), space.ID))

	asServer := []string{"kubectl", "--as", "system:serviceaccount:" + serverNamespace + ":agent-spaces"}
	for request, refusal := range map[string]string{
		"get secrets --namespace " + podsNamespace:                            "cannot list",
		"get secret agent-spaces --namespace " + serverNamespace:              "cannot get",
		"get pods --namespace " + serverNamespace:                             "cannot list",
		"get pods --all-namespaces":                                           "cannot list",
		"get nodes":                                                           "cannot list",
		"delete networkpolicy any --namespace " + podsNamespace:               "cannot delete",
		"create token default --namespace " + podsNamespace:                   "cannot create",
		"run any --image any --dry-run=server --namespace " + serverNamespace: "cannot create",
		`run any --image any --dry-run=server --overrides {"spec":{"hostPID":true}} --namespace ` +
			podsNamespace: "violates PodSecurity",
	} {
		_, err := sh.try(slices.Concat(asServer, strings.Fields(request))...)
		if err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("the server's account may %s: %v", request, err)
		}
	}
}
