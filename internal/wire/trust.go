package wire

import (
	"slices"
	"strings"
)

// InstallTrust has every later program trust a request's Trust. Its result says whether the image has no roots.
const InstallTrust Method = "install-trust"

// TrustDir holds the trust stores of a space with secrets. It is in memory, as ModuleDir is.
const TrustDir = SharedMemory + "/.trust"

// Trust holds certificates, as PEM.
type Trust struct {
	// Authority signs for the hosts of the space's secrets.
	Authority string
	// Roots stand in for the image's own while it has none.
	Roots string `json:",omitempty"`
}

// PEMCertificates returns the certificates in text, each with its two markers and no final line break. It leaves
// out all else, such as a private key. A space's first command waits for this, so nothing is decoded or copied.
func PEMCertificates(text string) (certificates []string) {
	const begin, end = "-----BEGIN CERTIFICATE-----", "-----END CERTIFICATE-----"
	for start := strings.Index(text, begin); start >= 0; start = strings.Index(text, begin) {
		block := text[start:]
		text = block[len(begin):]
		if body := strings.IndexByte(text, '-'); body >= 0 && strings.HasPrefix(text[body:], end) {
			certificates = append(certificates, block[:len(begin)+body+len(end)])
		}
	}
	return certificates
}

// SystemRoots are where distributions keep their bundle of roots: Debian and Alpine, Fedora, openSUSE, and the rest.
var SystemRoots = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem",
}

// BundleVariables each name a PEM file that replaces a client's roots.
var BundleVariables = []string{
	"SSL_CERT_FILE", // OpenSSL, and so Python and Ruby; httpx, uv, Go
	"CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE",
	"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS",
}

// ExtraRootVariables each name one that adds to them. Bun and npm read Node's.
var ExtraRootVariables = []string{"NODE_EXTRA_CA_CERTS", "DENO_CERT"}

const (
	// AuthorityVariable names a file with the authority alone, for a client that must be told in some other way.
	AuthorityVariable = "AGENT_SPACES_CA_FILE"
	// JavaVariable holds options of the JVM.
	JavaVariable = "JAVA_TOOL_OPTIONS"
	// WgetVariable names a file of settings, since wget has no variable for roots.
	WgetVariable = "SYSTEM_WGETRC"
	// AptVariable does the same for apt.
	AptVariable = "APT_CONFIG"
)

// TrustVariables returns the names of those that a guest sets after InstallTrust.
func TrustVariables() []string {
	return slices.Concat(BundleVariables, ExtraRootVariables,
		[]string{AuthorityVariable, JavaVariable, WgetVariable, AptVariable})
}
