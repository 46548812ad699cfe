package egress

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"time"
)

const (
	authorityYears = 20
	// certificateMargin is how long a certificate is valid before and after the moment that it is made.
	certificateMargin = 7 * 24 * time.Hour
)

// An Authority is the certificate authority that spaces with secrets trust. Its methods may run at once.
type Authority struct {
	root    tls.Certificate
	encoded []byte
	// leafKey is the key of every certificate that it issues.
	leafKey *ecdsa.PrivateKey
}

// NewAuthority makes an authority with a new key.
func NewAuthority() (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Python verifies strictly since 3.13. It wants the key usage, and the key identifiers that x509 adds.
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "Agent Spaces secrets CA"},
		NotBefore: time.Now().Add(-certificateMargin), NotAfter: time.Now().AddDate(authorityYears, 0, 0),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
		KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	return ParseAuthority(slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
}

// ParseAuthority reads what Marshal returned.
func ParseAuthority(encoded []byte) (*Authority, error) {
	root, err := tls.X509KeyPair(encoded, encoded)
	if err != nil {
		return nil, fmt.Errorf("read the certificate authority: %w", err)
	}
	leafKey, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return &Authority{root: root, encoded: encoded, leafKey: leafKey}, err
}

// Marshal returns the certificate and its private key, as PEM.
func (a *Authority) Marshal() []byte { return a.encoded }

// Certificate returns what clients must trust.
func (a *Authority) Certificate() *x509.Certificate { return a.root.Leaf }

// issue makes a certificate for one host. That takes less time than the handshake, so none is cached.
func (a *Authority) issue(host string) (*tls.Certificate, error) {
	template := &x509.Certificate{
		Subject:   pkix.Name{Organization: []string{"Agent Spaces"}},
		NotBefore: time.Now().Add(-certificateMargin), NotAfter: time.Now().Add(certificateMargin),
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	certificate, err := x509.CreateCertificate(rand.Reader,
		template, a.root.Leaf, a.leafKey.Public(), a.root.PrivateKey)
	return &tls.Certificate{Certificate: [][]byte{certificate}, PrivateKey: a.leafKey}, err
}
