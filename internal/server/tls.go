package server

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
)

// tlsConfig returns nil unless the settings name a certificate.
func (s *server) tlsConfig() (*tls.Config, error) {
	cert, key := s.Settings.TLSCert, s.Settings.TLSKey
	switch {
	case cert == "" && key == "":
		return nil, nil
	case key == "":
		return nil, badSetting("--tls-cert needs --tls-key; name the same file for both if it holds the key too")
	case cert == "":
		return nil, badSetting("--tls-key needs --tls-cert")
	}
	pair := &keyPair{certFile: cert, keyFile: key, log: s.Logger}
	if _, err := pair.load(); err != nil {
		return nil, badSetting("%v", err)
	}
	// WebSockets and the ports route take over a connection, which HTTP/2 does not allow.
	return &tls.Config{
		MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"}, GetCertificate: pair.current,
	}, nil
}

// A keyPair reloads the certificate and its key when they are renewed. It reads both files at each handshake,
// which costs less than the handshake's signature and misses no way of replacing a file.
type keyPair struct {
	certFile, keyFile string
	log               *slog.Logger

	mu              sync.Mutex
	certPEM, keyPEM []byte
	certificate     *tls.Certificate
	// lastFailure keeps one failure from being logged at every handshake.
	lastFailure string
}

// current returns the last good pair while the two files do not match, as between the two writes of a renewal.
func (p *keyPair) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	renewed, err := p.load()
	switch {
	case err == nil:
		p.lastFailure = ""
	case err.Error() != p.lastFailure:
		p.lastFailure = err.Error()
		p.log.Warn("still serving the previous TLS certificate", "error", err)
	}
	if renewed {
		p.log.Info("serving a renewed TLS certificate", "expires", p.certificate.Leaf.NotAfter)
	}
	return p.certificate, nil
}

func (p *keyPair) load() (changed bool, _ error) {
	certPEM, err := os.ReadFile(p.certFile)
	if err != nil {
		return false, fmt.Errorf("read --tls-cert: %w", err)
	}
	keyPEM, err := os.ReadFile(p.keyFile)
	if err != nil {
		return false, fmt.Errorf("read --tls-key: %w", err)
	}
	if p.certificate != nil && bytes.Equal(certPEM, p.certPEM) && bytes.Equal(keyPEM, p.keyPEM) {
		return false, nil
	}
	certificate, err := tls.X509KeyPair(certPEM, keyPEM)
	if err != nil {
		return false, fmt.Errorf(
			"use --tls-cert %s with --tls-key %s: %w; "+
				"give a PEM chain, the server's certificate first, and its unencrypted PEM key",
			p.certFile, p.keyFile, err)
	}
	p.certPEM, p.keyPEM, p.certificate = certPEM, keyPEM, &certificate
	return true, nil
}
