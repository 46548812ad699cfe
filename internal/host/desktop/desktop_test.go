package desktop_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/internal/host/local"
	"github.com/agent-spaces/spaces/internal/host/preview"
	"github.com/agent-spaces/spaces/internal/sandbox/sandboxtest"
	"github.com/agent-spaces/spaces/internal/server/rest/resttest"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

type fixture struct {
	*resttest.Server
	*client.Client
}

func start(t *testing.T, options ...resttest.Option) fixture {
	server := resttest.Start(t, options...)
	spaces, err := client.New(client.Options{BaseURL: server.URL, APIKey: server.AdminKey})
	must(t, err)
	return fixture{server, spaces}
}

var must = expecttest.Must

var admin = space.Caller{Admin: true}

func needs(t *testing.T, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s on PATH", program)
		}
	}
}

func (f fixture) create(t *testing.T, options string) host.Space {
	t.Helper()
	var parsed protocol.SpaceOptions
	must(t, json.Unmarshal([]byte(options), &parsed))
	made, err := f.CreateSpace(t.Context(), parsed)
	must(t, err)
	found, err := local.New(f.Service, admin).Find(t.Context(), made.ID)
	must(t, err)
	return found
}

func (f fixture) prints(t *testing.T, id, command, want string) {
	t.Helper()
	if event, err := f.Exec(t.Context(), id, command); err != nil || strings.TrimSpace(event.Stdout) != want {
		t.Errorf("%s gave %+v, %v; want %q", command, event, err, want)
	}
}

// status sends a request to the server, whatever host the link names.
func (f fixture) status(t *testing.T, link string, header http.Header) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(),
		http.MethodGet, strings.Replace(link, "ws:", "http:", 1), nil)
	must(t, err)
	request.Header = header
	transport := &http.Transport{DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", strings.TrimPrefix(f.URL, "http://"))
		}}
	response, err := transport.RoundTrip(request)
	must(t, err)
	defer response.Body.Close()
	return response.StatusCode
}

func handshake(origin string) http.Header {
	header := http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-Websocket-Version": {"13"},
		"Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="},
	}
	if origin != "" {
		header.Set("Origin", origin)
	}
	return header
}

func wantRefusal(t *testing.T, err error, code protocol.Code, parts ...string) {
	t.Helper()
	refusal, ok := errors.AsType[*protocol.Error](err)
	if !ok || refusal.Code != code {
		t.Fatalf("got %v, want %s", err, code)
	}
	for _, part := range parts {
		if !strings.Contains(refusal.Message, part) {
			t.Errorf("%q does not say %q", refusal.Message, part)
		}
	}
}

func TestADesktopWorksWithinTheDefaultLimits(t *testing.T) {
	machinetest.Long(t)
	needs(t, "chromium", "Xtigervnc", "openbox", "websockify", "code-server", "node", "python3", "curl", "ps")
	if os.Getenv("SPACES_TEST_TOOLS") == "" {
		t.Skip("needs SPACES_TEST_TOOLS, which make test-all provides")
	}
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Host, "blocked") {
			t.Error("the blocked host was reached")
		}
		_, _ = io.WriteString(w, "from outside")
	}))
	defer site.Close()
	address := netip.MustParseAddrPort(site.Listener.Addr().String())
	f := start(t, resttest.WithService(func(options *space.Options) {
		options.Rules.Network.Hosts = map[string]netip.Addr{
			"allowed.test": address.Addr(), "blocked.test": address.Addr(),
		}
	}))
	target := f.create(t,
		fmt.Sprintf(
			`{"env": {"PORT": "8000"}, "policyOverrides": {"network": {"allowedDomains": ["allowed.test:%d"]}}}`,
			address.Port()))
	ctx, id := t.Context(), target.Info().ID
	page, err := os.ReadFile("testdata/page.html")
	must(t, err)
	_, err = f.StartProcess(ctx, id, protocol.ProcessOptions{
		Command: `cd /tmp && echo "$PAGE" >page.html && python3 -m http.server $PORT`,
		Env:     map[string]string{"PAGE": string(page)},
	})
	must(t, err)

	// An agent and two people ask at once.
	var links, others protocol.Desktop
	var errs [3]error
	var callers sync.WaitGroup
	callers.Go(func() { errs[0] = desktop.StartBrowser(ctx, target, nil) })
	callers.Go(func() { links, errs[1] = f.OpenDesktop(ctx, id) })
	callers.Go(func() { others, errs[2] = f.OpenDesktop(ctx, id) })
	callers.Wait()
	must(t, errs[:]...)

	t.Run("EachLinkNeedsItsCredential", func(t *testing.T) {
		for link, header := range map[string]http.Header{
			others.VNCURL: {}, others.EditorURL: {}, others.CDPURL: handshake(""),
		} {
			address, err := url.Parse(link)
			must(t, err)
			token, ok := strings.CutPrefix(address.Path, "/cdp/")
			if !ok {
				token, _, _ = strings.Cut(address.Host, ".")
			}
			right := f.status(t, link, header)
			wrong := f.status(t, strings.Replace(link, token, strings.Repeat("a", len(token)), 1), header)
			if right > http.StatusOK || wrong != http.StatusNotFound || strings.Contains(f.Log(), token) {
				t.Errorf("%s gave %d, and %d with a wrong token; the log:\n%s", link, right, wrong, f.Log())
			}
		}
		page, site := f.status(t, links.CDPURL, http.Header{}), f.status(t, links.CDPURL, handshake("http://site.test"))
		if page != 400 || site != 403 {
			t.Errorf("DevTools gave %d as a page, and %d to a site", page, site)
		}
	})
	t.Run("UnderAPreviewDomain", func(t *testing.T) {
		previews := &preview.Handler{Service: f.Service, Domain: &url.URL{Scheme: "https", Host: "preview.test"}}
		behindProxy := httptest.NewServer(previews)
		defer behindProxy.Close()
		links, err := desktop.Request{
			Previews: previews, Handle: sandboxtest.Find(t, f.Service, admin, id), Space: target, TTL: time.Minute,
		}.Open(ctx)
		must(t, err)
		rest, secure := strings.CutPrefix(links.CDPURL, "wss://")
		status := fixture{Server: &resttest.Server{URL: behindProxy.URL}}.status(t, "ws://"+rest, handshake(""))
		if !secure || !strings.Contains(rest, ".preview.test/cdp/") || status != http.StatusSwitchingProtocols {
			t.Errorf("%s gave %d", links.CDPURL, status)
		}
	})
	t.Run("InABrowser", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
		defer cancel()
		chromium, _ := exec.LookPath("chromium")
		encoded, _ := json.Marshal(links)
		visit := exec.CommandContext(ctx, "node", "testdata/visit.mjs")
		visit.Env = append(os.Environ(), "CHROMIUM="+chromium,
			"SPACE_URL="+f.URL+"/v1/spaces/"+id, "API_KEY="+f.AdminKey, "LINKS="+string(encoded),
			fmt.Sprint("ALLOWED_URL=http://allowed.test:", address.Port()),
			fmt.Sprint("BLOCKED_URL=http://blocked.test:", address.Port()))
		output, err := visit.CombinedOutput()
		t.Logf("%s", output)
		must(t, err)
	})
	t.Run("ARepeatStartsNothingAndTheWorkspaceStaysClean", func(t *testing.T) {
		_, err := f.OpenDesktop(ctx, id)
		must(t, err)
		running, _, err := sandboxtest.Find(t, f.Service, admin, id).
			Processes().List(ctx, space.Query{Status: "running"})
		must(t, err)
		if len(running) != 4 {
			t.Errorf("want three services and the page's server, got %+v", running)
		}
		f.prints(t, id, "ls -A", "note.txt")
	})
	t.Run("OnlyPagesUseTheNetwork", func(t *testing.T) {
		for entry, err := range f.ListAudit(ctx, id, client.AuditFilter{Kind: protocol.AuditConnection}) {
			must(t, err)
			if !strings.Contains(entry.Target, ".test") {
				t.Errorf("the desktop asked for %s", entry.Target)
			}
		}
	})
}

func TestASpaceThatCannotHaveADesktopSaysWhy(t *testing.T) {
	f := start(t)
	open := func(t *testing.T, options string) error {
		id := f.create(t, options).Info().ID
		_, err := f.OpenDesktop(t.Context(), id)
		for process := range f.ListProcesses(t.Context(), id) {
			t.Errorf("it started %+v", process)
		}
		return err
	}
	t.Run("MissingPrograms", func(t *testing.T) {
		const bare = `{"env": {"PATH": "/none"}}`
		wantRefusal(t, open(t, bare), protocol.CodeNotSupported, "chromium", "tigervnc",
			"openbox", "websockify", "code-server", "spaces image build desktop")
		if has, err := desktop.HasBrowser(t.Context(), f.create(t, bare)); has || err != nil {
			t.Errorf("HasBrowser gave %v, %v", has, err)
		}
	})
	t.Run("SmallLimits", func(t *testing.T) {
		wantRefusal(t, open(t, `{"limits": {"memoryMb": 256, "processes": 50, "diskMb": 64}}`),
			protocol.CodeNotSupported,
			"limits.memoryMb of at least 768", "not 256", "limits.processes", "limits.diskMb")
	})
	t.Run("RulesThatItsTerminalWouldEscape", func(t *testing.T) {
		wantRefusal(t, open(t, `{"policyOverrides": {"shell": {"approvalRequired": ["git push"]}}}`),
			protocol.CodePolicyDenied, "desktop", "terminal")
		wantRefusal(t, open(t, `{"policy": "restrictive"}`), protocol.CodePolicyDenied, "desktop", "turned off")
	})
	t.Run("ABlockedBrowser", func(t *testing.T) {
		err := desktop.StartBrowser(t.Context(),
			f.create(t, `{"policyOverrides": {"shell": {"blockedPatterns": ["chromium"]}}}`), nil)
		wantRefusal(t, err, protocol.CodePolicyDenied, "chromium")
	})
	t.Run("ABrowserThatCannotStart", func(t *testing.T) {
		needs(t, "flock")
		target := f.create(t, `{"env": {"PATH": "/tmp:/usr/bin:/bin"}}`)
		f.prints(t, target.Info().ID,
			`cd /tmp; echo 'echo "no luck in $0"; exit 3' >chromium; chmod +x chromium; cp chromium Xtigervnc`, "")
		wantRefusal(t, desktop.StartBrowser(t.Context(), target, nil), protocol.CodeConflict, "no luck in", "code 3")
	})
	t.Run("AnotherKeysSpace", func(t *testing.T) {
		stranger, err := client.New(client.Options{BaseURL: f.URL, APIKey: f.NewKey(t, "stranger")})
		must(t, err)
		_, err = stranger.OpenDesktop(t.Context(), f.create(t, `{}`).Info().ID)
		wantRefusal(t, err, protocol.CodeSpaceNotFound)
	})
}
