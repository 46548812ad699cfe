package sandboxtest

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// A secretsSuite has a service of its own, with the secrets of a site.
type secretsSuite struct {
	suite
	site *site
	// records is the directory of the service's database and log.
	records string
	log     *slog.Logger
	// stop closes the service, as a server's shutdown does.
	stop func() error
}

func (s *suite) withSecrets(t *testing.T) *secretsSuite {
	with := &secretsSuite{suite: *s, site: newSite(t), records: t.TempDir()}
	logFile, err := os.Create(filepath.Join(with.records, "log"))
	must(t, err)
	t.Cleanup(func() { must(t, logFile.Close()) })
	with.log = slog.New(slog.NewTextHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))
	with.start(t)
	t.Cleanup(func() { must(t, with.stop()) })
	with.putSecret(t, "token", protocol.SecretOptions{Value: with.site.token, Hosts: []string{with.site.one()}})
	with.putSecret(t, "api-key", protocol.SecretOptions{
		Value: with.site.apiKey, Hosts: []string{with.site.one()}, Header: "X-Api-Key: {}",
	})
	return with
}

func (s *secretsSuite) start(t *testing.T) {
	owner, err := s.dir.NewOwner()
	must(t, err)
	database, err := store.Open(t.Context(), filepath.Join(s.records, "secrets.db"))
	must(t, err)
	loopback := netip.MustParseAddr("127.0.0.1")
	network := egress.Config{
		Hosts: map[string]netip.Addr{"one.test": loopback, "two.test": loopback}, RootCAs: x509.NewCertPool(),
	}
	network.RootCAs.AppendCertsFromPEM(s.site.root)
	s.service, err = space.New(context.Background(), space.Options{
		Backend: s.backend, Store: database, Dir: s.dir, Owner: owner, Logger: s.log,
		Rules: space.Rules{Network: network},
	})
	must(t, err)
	s.stop = func() error {
		return errors.Join(s.service.Close(context.Background()), database.Close(), owner.Release())
	}
}

func (s *secretsSuite) putSecret(t *testing.T, name string, options protocol.SecretOptions) {
	t.Helper()
	must(t, errorOf(s.service.Secrets().Put(t.Context(), caller, name, options)))
}

// granted returns the options of a space that has the site's secrets, and may reach its other name too.
func (s *secretsSuite) granted() protocol.SpaceOptions {
	options := allowing(s.site.two())
	options.Secrets = map[string]string{"TOKEN": "token", "API_KEY": "api-key"}
	options.Env = map[string]string{"ONE": "https://" + s.site.one(), "TWO": "https://" + s.site.two()}
	return options
}

// fetchCode is Python that prints hello once, if it trusts the site whose address is in each variable.
func fetchCode(variables ...string) string {
	return `import os, urllib.request as r; got = {r.urlopen(os.environ[each] + "/hello").read() for each in "` +
		strings.Join(variables, " ") + `".split()}; print(*got)`
}

// fetch is that as a command.
func fetch(variables ...string) string { return "python3 -S -c " + quote(fetchCode(variables...)) }

const hello = "b'hello'"

func withEnv(operation protocol.Operation, env map[string]string) protocol.Operation {
	operation.Env = env
	return operation
}

// ownRoots names the file root.pem, which a test makes, as a caller's only roots.
var ownRoots = map[string]string{"SSL_CERT_FILE": "/workspace/root.pem"}

func (s *suite) secrets(t *testing.T) {
	with := s.withSecrets(t)
	options := with.granted()
	options.Sudo = s.backend.Traits().RootUser
	with.test(t, "InASpace", options, func(sub subject) {
		sub.succeed(create("root.pem", string(with.site.root)))
		sub.step("OnlyItsHostSeesTheValueAndBodiesPassAtOnce", func(s subject) {
			s.useSecrets("sent elsewhere echoed events upload", ownRoots)
		})
		sub.step("EveryKindOfProgramTrustsTheHost", subject.everyKindTrusts)
		sub.step("TheStoresComeBackIfRemoved", func(s subject) {
			remove := shell(insideAsRoot + "rm -r " + wire.TrustDir)
			if options.Sudo { // they are root's then, on some backends
				remove.User = protocol.UserRoot
			}
			s.succeed(remove)
			s.expect(fetch("ONE"), hello)
		})
		sub.step("NothingHoldsTheValue", with.nothingHoldsTheValue)
		if s.backend.Traits().OwnKernel { // gVisor is slow, and the rest does not depend on the kernel
			return
		}
		sub.step("OtherRootsStayAsTheyWere", subject.otherRootsStay)
		if options.Sudo {
			sub.step("EveryUserTrustsTheHost", subject.everyUserTrusts)
		}
		if options.Sudo && s.backend.Traits().DefaultImage != sandbox.HostImage {
			sub.step("AptTrustsTheHost", with.aptTrusts)
		}
	})
	if s.backend.Traits().WarmStarts {
		t.Run("APreloadedPythonTrustsTheHost", func(t *testing.T) {
			with.expectPreloaded(t, "import hashlib, ssl, urllib.request as r",
				`r.urlopen("https://`+with.site.one()+`/hello").read()`, hello)
		})
	}
	t.Run("TrustLastsThroughAPauseAForkAndARestart", with.trustLasts)
}

// useSecrets runs checks of use_secrets.py.
func (s subject) useSecrets(checks string, env map[string]string) {
	s.Helper()
	operation := shell("exec python3 - " + checks)
	operation.Stdin = source("use_secrets.py")
	s.succeed(withEnv(operation, env))
}

func (s subject) everyKindTrusts() {
	s.spawn(fetch("ONE")).expectExitWith(0, hello+"\n")
	s.spawnWith(onTerminal(fetch("ONE"))).expectExitWith(0, hello+"\r\n")
	inKernel := s.do(cell(fetchCode("ONE")))
	s.check(inKernel, inKernel.Stdout == hello+"\n")
	s.forkKernel("default", "copy")
	inKernel = s.do(python("copy", fetchCode("ONE")))
	s.check(inKernel, inKernel.Stdout == hello+"\n")
	s.inSession("InASession", func(s session) {
		s.gives(fetch("ONE"), 0, hello+"\n")
		s.operationGives(withEnv(s.command(fetch("ONE", "TWO")), ownRoots), 0, hello+"\n")
	})
}

func (s subject) otherRootsStay() {
	// The default image has a bundle on the native backend, and has none on the others.
	s.output(`test "$(grep -c 'BEGIN CERTIFICATE' "$REQUESTS_CA_BUNDLE")" -gt 50`)
	refused := s.do(shell(fetch("TWO")))
	s.check(refused, strings.Contains(refused.Stderr, "CERTIFICATE_VERIFY_FAILED"))

	// A caller's own bundle gains the authority and nothing else, and its private key is not copied.
	s.output(`mkdir -p own; printf -- '-----%s PRIVATE KEY-----\n' BEGIN END | cat - root.pem > own/both.pem`)
	operation := shell(`grep -c BEGIN "$SSL_CERT_FILE"; ` + fetch("TWO"))
	operation.Cwd, operation.Env = "own", map[string]string{"SSL_CERT_FILE": "both.pem"}
	got := s.do(operation)
	s.check(got, got.Stdout == "2\n"+hello+"\n")

	s.output("mkfifo own/pipe; ln -s /proc/self/status own/link")
	for _, odd := range []string{"own/pipe", "own/link", "own/missing", "/dev/zero", "own"} {
		s.succeed(withEnv(shell(`grep -qF "$(sed -n 3p "$AGENT_SPACES_CA_FILE")" "$SSL_CERT_FILE"`),
			map[string]string{"SSL_CERT_FILE": odd}))
	}
	// Settings are copied whole, so a link must not lead the guest to its own files.
	got = s.do(withEnv(shell(`tail -n +2 "$APT_CONFIG"`), map[string]string{"APT_CONFIG": "own/link"}))
	s.check(got, got.Success && got.Stdout == "")
	s.output("rm -r own")
}

func (s subject) everyUserTrusts() {
	s.expect("sudo --preserve-env=ONE "+fetch("ONE"), hello)
	s.expectAs("4242", fetch("ONE"), hello)
	// As update-ca-certificates does.
	s.succeed(as("root", shell(insideAsRoot+
		"mkdir -p /etc/ssl/certs; cat root.pem >> /etc/ssl/certs/ca-certificates.crt")))
	s.expect(fetch("TWO", "ONE"), hello)
}

func (s *secretsSuite) aptTrusts(sub subject) {
	s.site.HandleFunc("/apt/Packages", func(out http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(out, "Package: hello\nVersion: 1\nArchitecture: all\n")
	})
	sub.expect(`set -e; sudo rm -f /etc/apt/sources.list.d/*
		echo "deb [trusted=yes] $ONE/apt /" | sudo tee /etc/apt/sources.list >&2
		sudo apt-get update >&2; apt-cache pkgnames hello`, "hello")
}

// expectPreloaded repeats a program until it starts from a parent that has made its first import at least,
// which has a hash seed of its own. The expression must have the wanted value however it starts.
func (s *secretsSuite) expectPreloaded(t *testing.T, imports, expression, want string) {
	t.Helper()
	// A name as short as ONE ends some string of a library's, which then may have read that variable.
	sub := s.newSpace(t, protocol.SpaceOptions{Secrets: map[string]string{"KEY_OF_THE_SITE": "api-key"}})
	sub.warm = true
	bare := sub.doWarm(shell("/usr/bin/" + dashC("print(hash('a'))"))).Stdout
	sub.untilWarm(func() protocol.Event {
		e := sub.succeed(shell("/usr/bin/" + dashC(imports+"; print(hash('a')); print("+expression+")")))
		seed, got, _ := strings.Cut(e.Stdout, "\n")
		if got != want+"\n" {
			t.Fatalf("got %q, want %q; it started warm: %t", got, want, e.Warm)
		}
		e.Warm = e.Warm && seed+"\n" != bare
		return e
	})
}

// trustLasts has a read-only workspace throughout.
func (s *secretsSuite) trustLasts(t *testing.T) {
	options := s.granted()
	options.PolicyOverrides.Filesystem.ReadOnly = new(true)
	created, err := s.service.Create(t.Context(), caller, options)
	must(t, err)
	sub := subject{T: t, service: s.service, id: created.ID()}
	defer func() { sub.destroy() }()
	sub.expect(fetch("ONE")+"; ls -A /workspace /tmp ~ | grep -vc -e : -e '^$'; true", hello+"\n0")
	if !s.onCluster() { // where a new pod takes seconds, and is a new guest like any other
		sub.pause()
		sub.expect(fetch("ONE"), hello)
	}
	if !s.backend.Traits().NoSnapshots && !s.backend.Traits().OwnKernel { // gVisor is slow, and forks as Docker does
		sub.step("InAFork", func(s subject) { s.fork().expect(fetch("ONE"), hello) })
	}
	must(t, s.stop())
	s.start(t)
	sub.service = s.service
	sub.expect(fetch("ONE"), hello)
}
