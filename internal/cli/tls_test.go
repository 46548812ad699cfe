package cli_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// selfSigned returns a certificate for 127.0.0.1 and its key, as PEM.
func (u *user) selfSigned() (certificate, key string) {
	public, private, err := ed25519.GenerateKey(nil)
	u.must(err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	template.Subject.CommonName = rand.Text()
	signed, signErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	secret, keyErr := x509.MarshalPKCS8PrivateKey(private)
	u.must(signErr, keyErr)
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})),
		string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: secret}))
}

func trustingOnly(certificate string) *tls.Config {
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM([]byte(certificate))
	return &tls.Config{RootCAs: trusted, NextProtos: []string{"h2", "http/1.1"}}
}

func (s *server) wantCertificate(certificate string) {
	s.Helper()
	conn, err := tls.Dial("tcp", strings.TrimPrefix(s.URL, "https://"), trustingOnly(certificate))
	s.must(err)
	defer conn.Close()
	if got := conn.ConnectionState().NegotiatedProtocol; got != "http/1.1" {
		s.Errorf("the server chose %q", got)
	}
}

func TestAServerWithACertificateServesHTTPSAndFollowsARenewal(t *testing.T) {
	u := newUser(t)
	first, firstKey := u.selfSigned()
	u.write("cert.pem", first)
	u.write("key.pem", firstKey)
	s := u.serve("--tls-cert", "cert.pem", "--tls-key", "key.pem", "--pool-size", "0")
	s.wantCertificate(first)
	u.with("SSL_CERT_FILE=cert.pem").run("exec", "--remote", "--", "echo", "sealed").exits(0).prints("sealed\n")
	trusting, err := client.New(client.Options{
		DataDir: u.dataDir, HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: trustingOnly(first)}},
	})
	u.must(err)
	made, err := trusting.CreateSpace(t.Context(), protocol.SpaceOptions{})
	u.must(err)
	preview, err := trusting.CreatePreview(t.Context(), made.ID, protocol.PreviewOptions{Port: 8000})
	if !strings.HasPrefix(preview.URL, "https://") {
		t.Errorf("got %+v, %v", preview, err)
	}

	second, secondKey := u.selfSigned()
	u.write("cert.pem", second)
	s.wantCertificate(first)
	s.wantCertificate(first)
	u.write("key.pem", secondKey)
	s.wantCertificate(second)

	s.end(syscall.SIGTERM)
	if log := s.stderr.String(); strings.Count(log, "previous TLS certificate") != 1 ||
		strings.Count(log, "renewed TLS certificate") != 1 {
		t.Errorf("the log should tell once of each change:\n%s", log)
	}
}

func TestAServerRefusesACertificateThatItCannotUse(t *testing.T) {
	u := newUser(t)
	certificate, _ := u.selfSigned()
	_, otherKey := u.selfSigned()
	u.write("cert.pem", certificate)
	u.write("other.pem", otherKey)
	u.write("empty.pem", "")
	for flags, said := range map[string]string{
		"--tls-cert cert.pem":                      "needs --tls-key",
		"--tls-key other.pem":                      "needs --tls-cert",
		"--tls-cert cert.pem --tls-key gone.pem":   "read --tls-key: open",
		"--tls-cert cert.pem --tls-key other.pem":  "does not match",
		"--tls-cert empty.pem --tls-key empty.pem": "give a PEM chain",
	} {
		u.run(strings.Fields("serve --listen 127.0.0.1:0 "+flags)...).exits(2, said)
	}
}
