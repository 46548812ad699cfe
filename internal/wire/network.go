package wire

// The calls that a guest makes to the host.
const (
	Lookup  Method = "lookup"  // Target → Ports
	Connect Method = "connect" // Target, then spliced to that host
	Proxy   Method = "proxy"   // spliced to an HTTP proxy
)

// Relisten tells a guest that the policy changed, so that it looks up again
// the names that it listens for.
const Relisten Method = "relisten"

// ProxyAddress is where programs in a space find the HTTP proxy. Its port lies
// above the ephemeral range, and is none that a server is likely to want.
const ProxyAddress = "127.0.0.1:61080"

// The most calls that a guest has open at once. The buffers of a stalled
// connection take a megabyte or two, outside the space's memory limit.
const (
	MaxConnections = 128
	MaxLookups     = 16
)

// A Target is a host outside the space.
type Target struct {
	Host string
	Port int `json:",omitempty"`
	// Recheck marks a lookup that no program asked for.
	Recheck bool `json:",omitempty"`
}

// Ports are those on which the guest listens for a name.
type Ports []int
