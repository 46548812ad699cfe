package replica

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"time"
)

// An operator's certificate names the service, and not each replica's address.
// So a replica presents a self-signed one to the others, which find it in the database.

func serverName(id string) string { return id + ".replica.invalid" }

func newCertificate(name string) (_ *tls.Certificate, asPEM string, _ error) {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		return nil, "", err
	}
	// Its key lives only as long as the process, so it need not expire.
	template := &x509.Certificate{DNSNames: []string{name}, NotAfter: time.Now().AddDate(100, 0, 0)}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, "", err
	}
	return &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: private}, string(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})), nil
}

// TLSConfig returns a server's configuration, changed so that it answers other replicas too.
func (m *Member) TLSConfig(config *tls.Config) *tls.Config {
	forPeers := &tls.Config{Certificates: []tls.Certificate{*m.certificate}, MinVersion: tls.VersionTLS13}
	config = config.Clone()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName == serverName(m.self.ID) {
			return forPeers, nil
		}
		return nil, nil
	}
	return config
}

// clientTLSConfig returns the configuration for a connection to one replica. One
// without a certificate is behind a proxy, which is verified against the system's roots.
func clientTLSConfig(id, certificate string) *tls.Config {
	if certificate == "" {
		return &tls.Config{MinVersion: tls.VersionTLS12}
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(certificate)) // if it is broken, nothing is trusted
	return &tls.Config{RootCAs: roots, ServerName: serverName(id), MinVersion: tls.VersionTLS13}
}
