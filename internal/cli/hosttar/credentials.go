package hosttar

import (
	"bytes"
	"crypto/x509"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// credentialSuffixes end the paths of well-known credential files, in lower case.
var credentialSuffixes = []string{
	".env", "/.envrc", "/.dev.vars", "/.streamlit/secrets.toml", "/config/master.key",
	"/.git-credentials", "git/credentials", "/.netrc", "/_netrc", "/.htpasswd", "/gh/hosts.yml",
	"/id_rsa", "/id_dsa", "/id_ecdsa", "/id_ecdsa_sk", "/id_ed25519", "/id_ed25519_sk", "/secring.gpg",
	"/.pgpass", "/.my.cnf", "/.mylogin.cnf",
	"/.pypirc", "/.cargo/credentials", "/.cargo/credentials.toml", "/.gem/credentials", "composer/auth.json",
	"/.dockercfg", "/.docker/config.json", "/containers/auth.json", "/.kube/config",
	"/kubeconfig", "/kubeconfig.yaml", "/kubeconfig.yml", ".kubeconfig",
	"/.aws/credentials", "/.s3cfg", "/.boto", "/rclone.conf",
	"/.azure/msal_token_cache.json", "/.azure/accesstokens.json",
	"/application_default_credentials.json", "/gcloud/credentials.db", "/gcloud/access_tokens.db",
	"/.vault-token", "/.terraformrc", "/credentials.tfrc.json",
	"huggingface/token", "huggingface/stored_tokens", "/.kaggle/kaggle.json",
	"/.credentials.json", "/.codex/auth.json", "/agent-spaces/admin.key", "/secrets.key",
}

// credentialDirs hold nothing but credentials.
var credentialDirs = []string{
	"/private-keys-v1.d/", "/.aws/sso/cache/", "/.aws/cli/cache/", "/gcloud/legacy_credentials/",
}

// templateWords mark a file such as .env.example, which shows the form and holds no values.
var templateWords = []string{"example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema"}

// withoutBackupSuffix takes off what editors, people and Unpack add to the name of a copy.
func withoutBackupSuffix(path string) string {
	path = strings.TrimRight(path, "~")
	ext := filepath.Ext(path)
	if slices.Contains([]string{".bak", ".backup", ".old", ".orig", ".save", ".swp", spaceVersionSuffix}, ext) {
		return withoutBackupSuffix(strings.TrimSuffix(path, ext))
	}
	return path
}

// hasCredentialName takes an absolute path, so that the directories above a copy count too.
func hasCredentialName(path string) bool {
	path = withoutBackupSuffix(strings.ToLower(path))
	name := filepath.Base(path)
	if strings.HasSuffix(name, ".d.ts") || strings.HasSuffix(name, ".md") { // they only describe variables
		return false
	}
	switch filepath.Ext(name) {
	case ".p12", ".pfx", ".jks", ".keystore": // their content is encrypted
		return !strings.Contains(name, "trust") && !strings.Contains(name, "cacerts")
	}
	rest, isDotenv := strings.CutPrefix(name, ".env")
	if isDotenv && strings.IndexAny(rest, ".-_~") == 0 ||
		strings.HasPrefix(name, ".dev.vars.") || strings.HasPrefix(name, ".envrc.") ||
		slices.ContainsFunc(credentialSuffixes, func(suffix string) bool { return strings.HasSuffix(path, suffix) }) {
		words := strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune(".-_", r) })
		return filepath.Ext(name) == ".local" ||
			!slices.ContainsFunc(words, func(word string) bool { return slices.Contains(templateWords, word) })
	}
	return slices.ContainsFunc(credentialDirs, func(dir string) bool { return strings.Contains(path, dir) })
}

// lazyRegexp compiles on first use, since every command pays for package init.
func lazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}

var (
	// A key is a header line with base64 after it, and perhaps with fields such as Proc-Type between.
	armoredKey = lazyRegexp(
		`(?m)^\x{feff}?[ \t]*-----BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)?-----\s+([\w-]+: .*\s+)*[A-Za-z0-9+/]{20}`)
	// A service account's key, and Google's other saved logins.
	jsonCredential = lazyRegexp(
		`"(private_?[kK]ey"\s*:\s*"-----BEGIN [A-Z ]*PRIVATE ` +
			`KEY-----\\(r\\)?n[A-Za-z0-9+/]{20}|type"\s*:\s*"authorized_user"|client_secret"\s*:\s*"GOCSPX-)`)
	// A value that begins with $ only names a variable.
	registryLogin = lazyRegexp(
		`(?im)^[^#;\n]*((_auth|authident|token|password)["']?[ \t]*[=:][ \t]*["']?[^$\s"']|://[^/\s:]+:[^/\s$]+@)`)
)

// hasCredentialContent looks for credentials in the start of a file. Source code and documents may quote a key,
// so in those only one at the very start counts.
func hasCredentialContent(path string, head []byte) bool {
	name := withoutBackupSuffix(strings.ToLower(filepath.Base(path)))
	switch name {
	case ".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".bunfig.toml", "pip.conf", "uv.toml":
		return registryLogin().Match(head)
	}
	start := bytes.TrimLeft(head, "\ufeff \t\r\n")
	has := func(text string) bool { return bytes.Contains(head, []byte(text)) }
	startsWith := func(text string) bool { return bytes.HasPrefix(start, []byte(text)) }
	ext := filepath.Ext(name)
	switch {
	case startsWith("PuTTY-User-Key-File-"), startsWith("AGE-SECRET-KEY-1"),
		startsWith("# created: ") && has("\nAGE-SECRET-KEY-1"), isDERKey(head):
		return true
	case startsWith("-----BEGIN "), startsWith("Bag Attributes"),
		slices.Contains([]string{"", name, ".pem", ".key", ".crt", ".cer", ".asc", ".ovpn", ".txt"}, ext):
		return bytes.IndexByte(head, 0) < 0 && has("PRIVATE KEY") && armoredKey().Match(head)
	case ext == ".json":
		const largest = 16 << 10 // a larger one is data that has such a field
		return len(head) < largest && (has("PRIVATE KEY") || has("authorized_user") || has("GOCSPX-")) &&
			jsonCredential().Match(head)
	}
	return false
}

func isDERKey(content []byte) bool {
	const sequence = 0x30
	if len(content) == 0 || content[0] != sequence {
		return false
	}
	_, pkcs8 := x509.ParsePKCS8PrivateKey(content)
	_, pkcs1 := x509.ParsePKCS1PrivateKey(content)
	_, sec1 := x509.ParseECPrivateKey(content)
	return pkcs8 == nil || pkcs1 == nil || sec1 == nil
}
