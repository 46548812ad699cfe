// Package egress makes the connections that leave a space. The guest only
// asks; here they are judged, resolved, vetted and dialled.
package egress

import "net/netip"

// Config is what the operator vouches for. It never overrides a space's policy.
type Config struct {
	// Hosts gives names an address, which is dialled directly whatever its kind.
	Hosts map[string]netip.Addr
	// AllowPrivate lists ranges that may be reached although they are not public.
	AllowPrivate []netip.Prefix
}
