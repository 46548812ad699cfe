package sandboxtest

import (
	"archive/zip"
	"bufio"
	"bytes"
	"net/http"
	"net/http/cgi" //nolint:gosec // it serves git to a test
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// clientsVariable names a conda environment with Python 3.13 or later and its clients, Deno and Ruby.
const clientsVariable = "SPACES_TEST_CLIENTS"

// clients each print a line with "hello" once they have fetched from $URL. Each starts in an empty home.
var clients = []struct{ name, program, command string }{
	{"Curl", "curl", `curl -fsS $URL/hello`},
	{"Wget", "wget", `wget -nv -O- $URL/hello`},
	{"Git", "git", `git ls-remote $URL/git/open`},
	{"Urllib", "python3", fetch("URL")},
	{"Requests", "python3", `python3 -c 'import requests, sys; print(requests.get(sys.argv[1]).text)' $URL/hello`},
	{"HTTPX", "python3", `python3 -c 'import httpx, sys; print(httpx.get(sys.argv[1]).text)' $URL/hello`},
	{"Pip", "python3", `python3 -m pip download -q --disable-pip-version-check -i $URL/files/simple hello; ls`},
	{"Uv", "uv", `uv pip install -q --target . --index-url $URL/files/simple hello; ls`},
	{"Node", "node", `node -e 'fetch(process.argv[1]).then(r => r.text()).then(console.log)' $URL/hello`},
	{"Npm", "npm", `npm view --no-update-notifier --registry $URL/files/npm/ hello name`},
	{"Bun", "bun", `bun -e 'console.log(await (await fetch(process.env.URL + "/hello")).text())'`},
	{"Deno", "deno", `export DENO_NO_UPDATE_CHECK=1
		deno eval 'console.log(await (await fetch(Deno.args[0])).text())' $URL/hello`},
	{"Go", "go", `GOPROXY=$URL/files/go GOSUMDB=off go list -m hello.test/m@v1.0.0`},
	{"Cargo", "cargo", `cargo new -q --vcs none app; cd app; export CARGO_REGISTRIES_R_INDEX=sparse+$URL/files/cargo/
		echo 'hello = { version = "1", registry = "r" }' >> Cargo.toml; cargo generate-lockfile; cat Cargo.lock`},
	{"Ruby", "ruby", `ruby -ropen-uri -e 'puts URI.open(ARGV[0]).read' $URL/hello`},
	{"Java", "java", `java -Xshare:auto -XX:TieredStopAtLevel=1 -cp /workspace Fetch $URL/hello`},
}

// noProxy begins a command whose programs connect by themselves.
const noProxy = "unset HTTPS_PROXY https_proxy HTTP_PROXY http_proxy; "

// RunClients tries real clients on the hosts of secrets. The backend's default image must be the host's.
func RunClients(t *testing.T, open Constructor) {
	machinetest.Long(t)
	prefix := os.Getenv(clientsVariable)
	if prefix == "" {
		t.Skipf("needs a conda environment in %s, which make test-all provides if it has micromamba", clientsVariable)
	}
	t.Setenv("PATH", prefix+"/bin:"+os.Getenv("PATH"))
	for _, client := range clients {
		if _, err := exec.LookPath(client.program); err != nil {
			t.Skipf("needs %s on PATH", client.program)
		}
	}
	s := newSuite(t, open).withSecrets(t)
	s.site.serveRegistries(t)
	s.site.serveGit(t)
	grpc := s.site.startGRPC(t)
	s.putSecret(t, "token", protocol.SecretOptions{Value: s.site.token, Hosts: []string{s.site.one(), grpc}})
	options := s.granted()
	options.Env["GRPC"], options.Limits = grpc, protocol.Limits{CPUs: 2, MemoryMB: 2048}
	sub := s.newSpace(t, options)
	sub.succeed(create("root.pem", string(s.site.root)))
	sub.succeed(create("Fetch.java", source("Fetch.java")))
	sub.output(`javac Fetch.java & keytool -importcert -noprompt -file root.pem -keystore 'own store' -storetype JKS ` +
		`-storepass changeit; wait $!`)

	// What a caller with an authority of its own would set.
	own := map[string]string{
		wire.JavaVariable: `-Djavax.net.ssl.trustStore="/workspace/own store" -Djavax.net.ssl.trustStorePassword=changeit`,
	}
	for _, name := range slices.Concat(wire.ExtraRootVariables, wire.BundleVariables) {
		own[name] = "/workspace/root.pem"
	}
	for _, client := range clients {
		sub.inParallel(client.name, func(s subject) {
			s.expectHello(`URL=$ONE`, client.command, nil)
			s.expectHello(noProxy+`URL=$ONE`, client.command, own)
			s.expectHello(`URL=$TWO`, client.command, own)
		})
	}
	sub.inParallel("GitClonesAndPushesWithThePlaceholderAsItsPassword", func(s subject) {
		for _, route := range []string{"", noProxy} {
			s.expect(route+`set -e; cd $(mktemp -d); git clone -q "${ONE/\/\//\/\/x:$TOKEN@}/git/closed" .
				head -c 2M /dev/urandom > large; git add large; git commit -qm more; git push -q origin
				git log --format=%s --max-parents=0 origin/hello`, "first")
		}
		refused := s.do(shell(`git ls-remote "${TWO/\/\//\/\/x:$TOKEN@}/git/closed"`))
		s.check(refused, strings.Contains(refused.Stderr, "certificate"))
	})
	for name, check := range map[string]string{
		"PythonThatVerifiesStrictly": "strict", "AWebSocket": "websocket", "AGRPCStream": "grpc",
	} {
		sub.inParallel(name, func(s subject) { s.useSecrets(check, nil) })
	}
	sub.inParallel("AModuleThatLoadsItsRootsAtImportIsNotPreloaded", func(sub subject) {
		s.jupyterImage(sub.T) // for Debian's tornado
		s.expectPreloaded(sub.T, "import hmac, tornado.netutil",
			`"secrets CA" in str(tornado.netutil._client_ssl_defaults.get_ca_certs())`, "True")
	})
	sub.inParallel("JavaKeepsTheRootsOfItsJDK", subject.javaKeepsItsRoots)
}

// inParallel is step for a subtest that runs beside others, once its parent's function has returned.
func (s subject) inParallel(name string, body func(subject)) {
	s.step(name, func(s subject) {
		s.Parallel()
		body(s)
	})
}

func (s subject) expectHello(setUp, command string, env map[string]string) {
	s.Helper()
	script := "set -e; export HOME=$(mktemp -d) URL; cd; " + setUp + "; " + command
	if event := s.do(withEnv(shell(script), env)); !event.Success || !strings.Contains(event.Stdout, "hello") {
		s.Errorf("%s, with %d variables: exit code %d\n%.1000s%.3000s",
			setUp, len(env), event.ExitCode, event.Stdout, event.Stderr)
	}
}

// javaKeepsItsRoots gives JAVA_HOME a store as newer JDKs have it, which is PKCS #12 with no password.
func (s subject) javaKeepsItsRoots() {
	s.output(`mkdir -p jdk/lib/security; keytool -importcert -noprompt -file root.pem -storetype PKCS12 ` +
		`-keystore jdk/lib/security/cacerts -storepass unused -J-Dkeystore.pkcs12.macAlgorithm=NONE ` +
		`-J-Dkeystore.pkcs12.certProtectionAlgorithm=NONE`)
	env := map[string]string{"JAVA_HOME": "/workspace/jdk", wire.JavaVariable: "-Dgreeting=hello"}
	s.expectHello("URL=$TWO", "java -cp /workspace Fetch $URL/hello >/dev/null; "+
		"java -XshowSettings:properties -version 2>&1 | grep 'greeting ='", env)
}

// serveRegistries offers the package hello to pip, npm, go and cargo.
func (w *site) serveRegistries(t *testing.T) {
	const name = "hello-1-py3-none-any.whl"
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	must(t, archive.AddFS(textFiles(map[string]string{
		"hello.py": "", "hello-1.dist-info/RECORD": "",
		"hello-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: hello\nVersion: 1\n",
		"hello-1.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	})))
	must(t, archive.Close())
	w.Handle("/files/", http.StripPrefix("/files", http.FileServerFS(textFiles(map[string]string{
		"simple/hello/index.html": `<!DOCTYPE html><a href="` + name + `">` + name + `</a>`,
		"simple/hello/" + name:    wheel.String(),
		"npm/hello": `{"name": "hello", "dist-tags": {"latest": "1.0.0"},
			"versions": {"1.0.0": {"name": "hello", "version": "1.0.0"}}}`,
		"go/hello.test/m/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		"go/hello.test/m/@v/v1.0.0.mod":  "module hello.test/m\n",
		"cargo/config.json":              `{"dl": "https://` + w.one() + `/files/cargo/crates"}`,
		"cargo/he/ll/hello": `{"name": "hello", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "` +
			strings.Repeat("0", 64) + `"}`,
	}))))
}

func textFiles(texts map[string]string) fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range texts {
		files[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o644}
	}
	return files
}

// serveGit has git-http-backend serve two repositories with the branch hello. That named closed needs the token.
func (w *site) serveGit(t *testing.T) {
	dir := t.TempDir()
	env := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
	initialise := exec.CommandContext(t.Context(), "sh", "-ec", `git init -q -b hello open
		git -C open -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m first
		git clone -q --bare open closed`)
	initialise.Dir, initialise.Env, initialise.Stderr = dir, env, t.Output()
	must(t, initialise.Run())
	git, err := exec.LookPath("git")
	must(t, err)
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Root: "/git",
		Env: append(env, "GIT_PROJECT_ROOT="+dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=x"),
	}
	w.Handle("/git/open/", backend)
	w.HandleFunc("/git/closed/", func(out http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != w.token {
			out.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			out.WriteHeader(http.StatusUnauthorized)
			return
		}
		r.TransferEncoding = nil // which package cgi refuses. Git sends a large push so, and reads it to its end
		backend.ServeHTTP(out, r)
	})
}

// startGRPC runs a server of gRPC's own until the test ends, and returns its host and port.
func (w *site) startGRPC(t *testing.T) string {
	server := exec.Command(filepath.Join(os.Getenv(clientsVariable), "bin/python3"), "-c", source("grpc_server.py"))
	server.Env = []string{"TOKEN=" + w.token, "KEY=" + string(w.key), "CERTIFICATE=" + string(w.certificate)}
	server.Stderr = t.Output()
	input, err := server.StdinPipe()
	must(t, err)
	output, err := server.StdoutPipe()
	must(t, err)
	must(t, server.Start())
	t.Cleanup(func() {
		must(t, input.Close())
		must(t, server.Wait())
	})
	port, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	return "one.test:" + strings.TrimSpace(port)
}
