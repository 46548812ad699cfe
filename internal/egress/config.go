// Package egress makes the connections that leave a space, on the host. A sandbox has no network but loopback,
// so its guest relays each connection here. A Gate checks it against the space's policy and audits it, and the
// Dialer resolves the name, refuses private addresses, and connects.
package egress

import (
	"crypto/x509"
	"net/netip"
)

// Config holds the operator's exceptions to the ban on private addresses. It never overrides a space's policy.
type Config struct {
	// Hosts gives names an address, which is dialled directly whatever its kind.
	// Only these hosts are sent secrets over plain HTTP.
	Hosts map[string]netip.Addr
	// AllowPrivate lists ranges that may be reached although they are not public.
	AllowPrivate []netip.Prefix
	// RootCAs verify the servers that the host itself speaks TLS with. Nil means the machine's.
	RootCAs *x509.CertPool
}
