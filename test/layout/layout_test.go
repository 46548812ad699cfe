// Package layout holds the rules on which package may import which, as tests.
package layout

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/agent-spaces/spaces/"

// layers lists the parts of the module from the top down. A part is a package with those below its
// directory, and imports only itself and lower layers. docs/architecture.md has the same order.
var layers = [][]string{
	{"cmd", "bench", "examples", "sdk", "deploy", "test"},
	{"internal/cli"},
	{"internal/server"},
	{"internal/agent"},
	{"internal/tool"},
	{"internal/host"},
	{"internal/space"},
	{"internal/capability", "internal/egress"},
	{"internal/store", "internal/sandbox", "internal/guest"},
	{"client", "internal/config", "internal/linux"},
	{"internal/policy", "internal/wire"},
	{"protocol", "images", "internal/datadir"},
}

// A ban forbids the packages under from to use those under any of targets.
type ban struct {
	from    []string
	targets []string
	reason  string
}

// importBans hold for direct imports.
var importBans = []ban{
	{
		[]string{
			"internal/server/rest", "internal/server/mcpserver",
			"internal/host/desktop", "internal/host/local", "internal/host/preview",
			"internal/agent", "internal/tool",
		},
		[]string{"internal/sandbox"},
		"a route or an agent reaches a sandbox only through the space service, which checks and records what runs",
	},
	{
		[]string{"internal/agent", "internal/tool"}, []string{"client", "internal/host/remote", "internal/host/engine"},
		"an agent or a tool is given a host.Host or a host.Space, and works alike on either kind",
	},
	{
		[]string{
			"internal/space", "internal/server",
			"internal/host/local", "internal/host/remote", "internal/host/preview", "internal/host/desktop",
		},
		[]string{"internal/sandbox/native", "internal/sandbox/docker", "internal/sandbox/kube"},
		"only host/engine chooses a backend, and all else must work alike on each",
	},
	{
		[]string{"internal/sandbox"}, []string{"internal/policy", "internal/config", "client"},
		"a backend makes a sandbox from a spec, and knows nothing of keys, rules or settings",
	},
	{
		[]string{"internal/guest"}, []string{"internal/datadir", "internal/policy", "internal/config", "client"},
		"the guest shares a sandbox with hostile code, so it holds no rule and no path of the host",
	},
}

// linkBans hold for indirect imports too.
var linkBans = []ban{
	{
		[]string{"protocol", "client"}, []string{"internal"},
		"what a public package uses becomes part of its promise, and of its users' builds",
	},
	{
		[]string{"bench", "examples"}, []string{"internal"},
		"they show what a user gets, so they use only what a user can",
	},
	{
		[]string{"cmd/spaces-guest"},
		[]string{
			"protocol", "net/http", "crypto/rand", "crypto/tls", "crypto/x509", "database/sql", "log/slog", "regexp",
			"text/template", "html/template",
		},
		"every space pays for the guest's size and package init, in memory and start-up time",
	},
	{
		[]string{"cmd/spaces"}, []string{"internal/guest"},
		"that code takes itself to be process 1 of a sandbox, and must never run on the host",
	},
	{
		[]string{"cmd/spaces"},
		[]string{
			"internal/sandbox/native/template", "internal/sandbox/native/mounter", "internal/sandbox/native/flatten",
		},
		"each is a helper process that changes its own namespaces or exits, and must never run in the server",
	},
	{
		[]string{"cmd/spaces"},
		[]string{
			"k8s.io/client-go/kubernetes", "k8s.io/client-go/informers",
			"k8s.io/client-go/tools/cache", "k8s.io/client-go/tools/remotecommand",
		},
		"they bring in every API group of Kubernetes, or far more than we use, " +
			"and every command pays for the package init",
	},
}

// exemptions lift the bans from one package's use of another, and of those below it.
var exemptions = map[string]string{
	// A decision takes microseconds, which the noise of a request would hide, so the function itself is timed.
	"bench": "internal/policy",
}

// guestLibraries are all that the guest links from outside the standard library.
var guestLibraries = []string{"github.com/hashicorp/yamux", "golang.org/x/net/dns/dnsmessage", "golang.org/x/sys"}

// A pkg is one of this module's packages. Its test files do not count.
type pkg struct {
	ImportPath string
	Imports    []string
	Deps       []string
}

var listPackages = sync.OnceValues(func() ([]byte, error) {
	list := exec.Command("go", "list", "-json=ImportPath,Imports,Deps", module+"...")
	list.Env, list.Stderr = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0"), os.Stderr
	return list.Output()
})

// packages returns all but the test-support packages, with paths relative to the module.
func packages(t *testing.T) (all []pkg) {
	t.Helper()
	listing, err := listPackages()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var p pkg
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		p.ImportPath = relative(p.ImportPath)
		if !supportsTests(p.ImportPath) {
			all = append(all, p)
		}
	}
	if len(all) == 0 {
		t.Fatal("go list found no package")
	}
	return all
}

func relative(path string) string { return strings.TrimPrefix(path, module) }

func supportsTests(path string) bool { return strings.HasSuffix(path, "test") }

func isStandard(path string) bool {
	first, _, _ := strings.Cut(path, "/")
	return !strings.Contains(first, ".")
}

// partOf returns the one of parts that path is or lies under, or "".
func partOf(path string, parts []string) string {
	for _, part := range parts {
		if path == part || strings.HasPrefix(path, part+"/") {
			return part
		}
	}
	return ""
}

func place(path string) (part string, depth int) {
	for depth, layer := range layers {
		if part := partOf(path, layer); part != "" {
			return part, depth
		}
	}
	return "", -1
}

func TestImportsPointDownward(t *testing.T) {
	for _, p := range packages(t) {
		part, depth := place(p.ImportPath)
		if part == "" {
			t.Errorf("%s is in no layer; give it a place in layers", p.ImportPath)
		}
		for _, path := range p.Imports {
			target, ours := strings.CutPrefix(path, module)
			switch targetPart, targetDepth := place(target); {
			case !ours:
			case supportsTests(target):
				t.Errorf("%s imports %s, which is for tests only", p.ImportPath, target)
			case targetPart != part && targetDepth <= depth:
				t.Errorf("%s imports %s, which is not below it: a request must read as one path downward",
					p.ImportPath, target)
			}
		}
	}
}

func TestNoPackageUsesWhatItIsBannedFrom(t *testing.T) {
	check := func(p pkg, bans []ban, used []string) {
		for _, ban := range bans {
			if partOf(p.ImportPath, ban.from) == "" {
				continue
			}
			for _, path := range used {
				if exempt, ok := exemptions[p.ImportPath]; ok && partOf(relative(path), []string{exempt}) != "" {
					continue
				}
				// The standard library has an internal directory too.
				if !strings.HasPrefix(path, "internal/") && partOf(relative(path), ban.targets) != "" {
					t.Errorf("%s uses %s: %s", p.ImportPath, relative(path), ban.reason)
				}
			}
		}
	}
	for _, p := range packages(t) {
		check(p, importBans, p.Imports)
		check(p, linkBans, p.Deps)
	}
}

func TestGuestLinksOnlyItsFewLibraries(t *testing.T) {
	all := packages(t)
	guest := slices.IndexFunc(all, func(p pkg) bool { return p.ImportPath == "cmd/spaces-guest" })
	if guest < 0 {
		t.Fatal("go list did not find the guest program")
	}
	for _, path := range all[guest].Deps {
		if !isStandard(path) && !strings.HasPrefix(path, module) && partOf(path, guestLibraries) == "" {
			t.Errorf(
				"the guest links %s: every space pays for it, so measure its cost before adding it to guestLibraries",
				path)
		}
	}
}
