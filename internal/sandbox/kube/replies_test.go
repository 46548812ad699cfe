package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	core "k8s.io/api/core/v1"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

// These tests play the replies that a cluster gives only under load or in an outage.

func backendOn(t *testing.T, answer http.HandlerFunc) *backend {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		answer(w, r)
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	expecttest.Must(t, os.WriteFile(path, fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Config",
		"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c"}}],
		"clusters": [{"name": "c", "cluster": {"server": %q}}]}`, server.URL), 0o600))
	client, err := connect(path, "spaces")
	expecttest.Must(t, err)
	return &backend{api: client, options: Options{GuestImage: "agent-spaces-guest:dev"}}
}

func podOf(b *backend, image string) *core.Pod {
	return b.spacePod("spc_1", sandbox.Spec{Image: image, Limits: protocol.DefaultLimits()}, false)
}

func TestATagIsLookedUpAsThePullPolicySays(t *testing.T) {
	pinned := "python@sha256:" + strings.Repeat("0", 64)
	for _, c := range []struct {
		setting, image string
		want           core.PullPolicy
	}{
		{"", "python", core.PullAlways},
		{"", "registry.test/guest:1", core.PullIfNotPresent},
		{"", "python:3.13", core.PullAlways},
		{"", pinned, core.PullIfNotPresent},
		{"Always", "python:3.13", core.PullAlways},
		{"Always", pinned, core.PullIfNotPresent},
		{"Always", sandbox.StandardImage, core.PullNever},
		{"IfNotPresent", "python", core.PullIfNotPresent},
	} {
		pod := podOf(&backend{options: Options{PullPolicy: c.setting, GuestImage: "registry.test/guest:1"}}, c.image)
		if got := pod.Spec.Containers[0].ImagePullPolicy; got != c.want {
			t.Errorf("%s under %q: got %s, want %s", c.image, c.setting, got, c.want)
		}
	}
}

func TestAPodWhoseTagCannotBeLookedUpGivesWayToOneOnTheNodesCopy(t *testing.T) {
	for _, c := range []struct {
		setting, reason, message string
		replaced                 bool
	}{
		{"", "ErrImagePull", "dial tcp 192.0.2.1:443: i/o timeout", true},
		{"", "ImagePullBackOff", `Back-off pulling image "app:1": ErrImagePull: app:1: not found`, true},
		{"", "ErrImagePull", "pull QPS exceeded", false},
		{"Always", "ErrImagePull", "dial tcp 192.0.2.1:443: i/o timeout", false},
	} {
		var deleted atomic.Bool
		b := backendOn(t, func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Query().Has("watch"):
				_, _ = io.WriteString(w, `{"type":"MODIFIED","object":{"apiVersion":"v1","kind":"Pod",`+
					`"status":{"containerStatuses":[{"name":"space","state":{"running":{}}}]}}}`)
			case r.Method == http.MethodPost && deleted.Load():
				body, _ := io.ReadAll(r.Body)
				_, _ = w.Write(body)
			case r.Method == http.MethodDelete:
				deleted.Store(true)
			default:
				w.WriteHeader(http.StatusNotFound)
			}
		})
		b.options.PullPolicy = c.setting
		pod := podOf(b, "app:1")
		pod.Labels[keptLabel] = started
		pod.Status.ContainerStatuses = []core.ContainerStatus{{
			Name:  mainContainer,
			State: core.ContainerState{Waiting: &core.ContainerStateWaiting{Reason: c.reason, Message: c.message}},
		}}
		s := &instance{backend: b, id: "spc_1", name: pod.Name, spec: sandbox.Spec{Image: "app:1"}}
		next, err := s.awaitImage(t.Context(), pod)
		if err != nil || deleted.Load() != c.replaced || c.replaced && (next.Name != pod.Name ||
			next.Spec.Containers[0].ImagePullPolicy != core.PullIfNotPresent || next.Labels[keptLabel] != started) {
			t.Errorf("%+v: got %v, %v", c, next, err)
		}
	}
}

func TestOnlyALastingPullFailureEndsAStartAtOnce(t *testing.T) {
	const (
		image   = "registry.test/denied:1"
		pulling = `failed to pull and unpack image "` + image + `": `
		head    = pulling + `failed to resolve reference "` + image + `": `
	)
	for _, c := range []struct {
		reason, message string
		want            protocol.Code
	}{
		{"ErrImagePull", "pull QPS exceeded", ""},
		{"ErrImagePull", "rpc error: code = DeadlineExceeded desc = " + head + `failed to do request: ` +
			`Head "https://registry.test/v2/app/manifests/1": dial tcp 192.0.2.1:443: i/o timeout`, ""},
		{"ErrImagePull", pulling + "failed to copy: httpReadSeeker: failed open: unexpected status code " +
			"https://registry.test/v2/app/manifests/1: 429 Too Many Requests - Server message: toomanyrequests", ""},
		{"ImagePullBackOff", `Back-off pulling image "` + image + `"`, ""},
		{"RegistryUnavailable", "image pull failed for " + image + " because the registry is unavailable", ""},
		{"ErrImagePull", "rpc error: code = NotFound desc = " + head + image + ": not found",
			protocol.CodeImageNotFound},
		{"ImagePullBackOff", `Back-off pulling image "` + image + `": ErrImagePull: ` + head +
			"pull access denied, repository does not exist or may require authorization", protocol.CodeImageNotFound},
		{"ErrImageNeverPull", `Container image "` + image + `" is not present with pull policy of Never`,
			protocol.CodeImageNotFound},
	} {
		b := backendOn(t, func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w,
				`{"type":"MODIFIED","object":{"apiVersion":"v1","kind":"Pod","status":{"phase":"Running"}}}`)
		})
		pod := podOf(b, image)
		pod.Status = core.PodStatus{Phase: core.PodPending, ContainerStatuses: []core.ContainerStatus{{
			Name: mainContainer, Image: image,
			State: core.ContainerState{Waiting: &core.ContainerStateWaiting{Reason: c.reason, Message: c.message}},
		}}}
		_, err := b.awaitPod(t.Context(), pod, func(pod *core.Pod) bool { return pod.Status.Phase == core.PodRunning })
		if (err == nil) != (c.want == "") || err != nil && protocol.CodeOf(err) != c.want {
			t.Errorf("%s: got %v, want %q", c.message, err, c.want)
		}
		err = b.checkProgress(t.Context(), pod, pullTimeout)
		if protocol.CodeOf(err) != cmp.Or(c.want, protocol.CodeUnavailable) || !strings.Contains(err.Error(), c.reason) {
			t.Errorf("%s, in the end: got %v", c.message, err)
		}
	}
}

func TestACreateIsRepeatedWhileItsQuotaIsBeingCounted(t *testing.T) {
	for _, c := range []struct {
		status          int
		reason, message string
		want            protocol.Code
	}{
		{409, "Conflict", `Operation cannot be fulfilled on resourcequotas "q": the object has been modified; ` +
			`please apply your changes to the latest version and try again`, ""},
		{403, "Forbidden", `pods "p" is forbidden: status unknown for quota: q, resources: pods`, ""},
		{403, "Forbidden", `pods "p" is forbidden: exceeded quota: q, requested: pods=1, used: pods=1, limited: pods=1`,
			protocol.CodeAtCapacity},
		{409, "AlreadyExists", `pods "p" already exists`, protocol.CodeUnavailable},
	} {
		var requests atomic.Int32
		b := backendOn(t, func(w http.ResponseWriter, r *http.Request) {
			if requests.Add(1) > 3 {
				body, _ := io.ReadAll(r.Body)
				w.WriteHeader(http.StatusCreated)
				_, _ = w.Write(body)
				return
			}
			w.WriteHeader(c.status)
			_ = json.NewEncoder(w).Encode(map[string]any{
				"kind": "Status", "apiVersion": "v1", "status": "Failure",
				"message": c.message, "reason": c.reason, "code": c.status,
			})
		})
		pod := podOf(b, "python:3.13")
		err := b.create(t.Context(), pods, pod)
		if c.want == "" && (err != nil || pod.Name != b.nameOf("spc_1")) ||
			c.want != "" && (protocol.CodeOf(err) != c.want || requests.Load() != 1) {
			t.Errorf("%s: got %v after %d requests", c.message, err, requests.Load())
		}
	}
}
