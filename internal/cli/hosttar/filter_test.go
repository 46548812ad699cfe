package hosttar_test

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/cli/hosttar"
)

// copyFiltered returns the directory that the files arrive in, and the names that the filter told of.
func copyFiltered(t *testing.T, files map[string]string) (to string, told map[string]bool) {
	t.Helper()
	from, to, told := t.TempDir(), t.TempDir(), map[string]bool{}
	for name, content := range files {
		path := filepath.Join(from, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o600))
	}
	var packed bytes.Buffer
	filter := &hosttar.Filter{Withheld: func(name string, _ bool) { told[strings.TrimPrefix(name, from+"/")] = true }}
	must(t, hosttar.PackDir(&packed, from, nil, filter))
	untar(t, &packed, to)
	return to, told
}

func TestCredentialsAreToldFromOrdinaryFiles(t *testing.T) {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	must(t, err)
	armored := func(kind string, headers map[string]string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Headers: headers, Bytes: der}))
	}
	key, certificate := armored("PRIVATE KEY", nil), armored("CERTIFICATE", nil)
	credentials := map[string]string{
		"deploy":      armored("OPENSSH PRIVATE KEY", nil),
		"windows.txt": "\ufeff" + strings.ReplaceAll(key, "\n", "\r\n"),
		"encrypted.key": armored("RSA PRIVATE KEY", map[string]string{
			"Proc-Type": "4,ENCRYPTED", "DEK-Info": "AES-128-CBC,00",
		}),
		"chain.pem":      "# subject\n" + strings.Repeat(certificate, 2000) + key,
		"secret.asc":     armored("PGP PRIVATE KEY BLOCK", nil),
		"deploy.txt":     "# for CI\n" + key,
		"key.der":        string(der),
		"putty.ppk":      "PuTTY-User-Key-File-3: ssh-ed25519\n",
		"keys.txt":       "# created: 2026\n# public key: age1\nAGE-SECRET-KEY-1QQ\n",
		"project-1.json": `{"type": "service_account", "private_key": ` + strconv.Quote(key) + "}",
		".npmrc":         "//registry.example.com/:_authToken=npm_x\n",
		"pip.conf":       "[global]\nindex-url = https://me:pass@example.com/simple\n",
	}
	for _, name := range strings.Fields(
		".env a/.ENV .env.local .env-prod .env~ prod.env .envrc .netrc .pypirc .ssh/id_ed25519 .aws/credentials " +
			".kube/config .docker/config.json me.p12 .netrc.bak prod.env~ prod.env.old.bak " +
			".env.dist.local .env.js .env.production.ts .env.py kubeconfig.yaml") {
		credentials[name] = "x"
	}
	ordinary := map[string]string{
		"cacert.pem":  strings.Repeat(certificate, 8000),
		"public.key":  armored("PUBLIC KEY", nil),
		"talk.key":    "PK\x03\x04\x00",
		"test_tls.py": "KEY = '''\n" + key + "'''\n",
		"README":      "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n",
		"program":     "\x7fELF\x00\n" + key,
		"zeros.csv":   "0,0\n",
		"a/.npmrc":    "always-auth=true\n//registry.example.com/:_authToken=${NPM_TOKEN}\n",
		"server.ini":  "[http]\npassword = stays\n",
		"empty":       "",
	}
	for _, name := range strings.Fields(".env.example .env.local.sample .env.template example.env " +
		".environment venv/.env/bin/activate id_rsa.pub credentials.py truststore.jks config .env.d.ts") {
		ordinary[name] = "x"
	}

	to, told := copyFiltered(t, credentials)
	for name := range credentials {
		if _, err := os.Lstat(filepath.Join(to, name)); err == nil || !told[name] {
			t.Errorf("%s went, or was not named", name)
		}
	}
	to, told = copyFiltered(t, ordinary)
	for name, want := range ordinary {
		if got, err := os.ReadFile(filepath.Join(to, name)); err != nil || string(got) != want || told[name] {
			t.Errorf("%s did not arrive whole and unremarked: %v", name, err)
		}
	}
}

func TestGitReadsAScrubbedConfigAndFindsNoCredential(t *testing.T) {
	const config = `[core]
	bare = false
[remote "origin"]
	url = https://hush@example.com/a@b.git
	pushurl = "https://me:hu@hush@example.com/a.git"
	url = https://example.com/c.git?private_token=hush
	url = ssh://git:hush@example.com/d.git
	url = git@example.com:e.git
[url "https://x:hush@example.com/"]
	insteadOf = ex:
[http "https://example.com/"] extraHeader = Authorization: \
		Bearer hush
#	extraheader = hush
	proxy = me:hush@proxy:8080
[credential]
	helper = store
	helper = "!f() { echo password=hush; }; f"
[sendemail]
	smtpPass = hush
[user]
	email = me@example.com
`
	const want = `core.bare=false
remote.origin.url=https://example.com/a@b.git
remote.origin.pushurl=https://example.com/a.git
remote.origin.url=https://example.com/c.git
remote.origin.url=ssh://git@example.com/d.git
remote.origin.url=git@example.com:e.git
url.https://example.com/.insteadof=ex:
credential.helper=store
user.email=me@example.com
`
	files := map[string]string{}
	for _, name := range []string{
		".git/config", ".git/worktrees/w/config.worktree",
		".git/modules/logs/config", "bare/config", "included", ".gitconfig",
	} {
		files[name] = config
	}
	to, told := copyFiltered(t, files)
	for name := range files {
		text, readErr := os.ReadFile(filepath.Join(to, name))
		got, err := exec.CommandContext(t.Context(), "git", "config",
			"--list", "--file", filepath.Join(to, name)).Output()
		must(t, readErr, err)
		if string(got) != want || bytes.Contains(text, []byte("hush")) || !told[name] {
			t.Errorf("%s (named: %t) holds\n%s\nwhich git reads as\n%s", name, told[name], text, got)
		}
	}
}
