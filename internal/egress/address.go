package egress

import (
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode"
)

// A target is a host and a port, in one spelling.
type target struct {
	host string
	port int
}

func (t target) String() string { return net.JoinHostPort(t.host, strconv.Itoa(t.port)) }

// asRule spells the target as the rule that would allow it.
func (t target) asRule() string {
	if t.port == 0 || t.port == 80 || t.port == 443 {
		return t.host
	}
	return t.String()
}

// Rule spells a host and a port as the rule that would allow them.
func Rule(host string, port int) string { return target{host, port}.asRule() }

// cleanHost returns the one spelling of a name or an address, and false for
// anything else. What it passes is safe in a log and in a request line.
func cleanHost(host string) (string, bool) {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.String(), address.Zone() == ""
	}
	const longestName, longestLabel, letters = 253, 63, "abcdefghijklmnopqrstuvwxyz0123456789-_"
	// Some letters, such as İ, become ASCII in lower case, and a request that holds one names another host.
	if strings.ContainsFunc(host, func(r rune) bool { return r > unicode.MaxASCII }) {
		return "", false
	}
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	labels := strings.Split(host, ".")
	malformed := slices.ContainsFunc(labels, func(label string) bool {
		return label == "" || len(label) > longestLabel || strings.Trim(label, letters) != ""
	})
	// Resolvers and proxies take 2130706433 and 0x7f.1 for addresses.
	last := labels[len(labels)-1]
	hex, isHex := strings.CutPrefix(last, "0x")
	numeric := strings.Trim(last, "0123456789") == "" || isHex && strings.Trim(hex, "0123456789abcdef") == ""
	return host, len(host) <= longestName && !malformed && !numeric
}

type specialRange struct {
	prefix netip.Prefix
	kind   string
}

// specialRanges are from IANA's special-purpose registries. The first match names the kind.
var specialRanges = sync.OnceValue(func() (ranges []specialRange) {
	for _, row := range [][2]string{
		{"unspecified", "0.0.0.0/8 ::/128"},
		{"loopback", "127.0.0.0/8 ::1/128"},
		{"private", "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 fc00::/7 fec0::/10"},
		{"link-local", "169.254.0.0/16 fe80::/10"},
		{"carrier-grade NAT", "100.64.0.0/10"},
		{"multicast", "224.0.0.0/4 ff00::/8"},
		{"internal to a cloud", "168.63.129.16/32"}, // Azure's platform services
		{
			"reserved",
			"192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 240.0.0.0/4",
		},
		// Teredo is in the first. The last three are all that is not global unicast.
		{"reserved", "2001::/23 2001:db8::/32 3fff::/20 ::/3 4000::/2 8000::/1"},
	} {
		for prefix := range strings.FieldsSeq(row[1]) {
			ranges = append(ranges, specialRange{netip.MustParsePrefix(prefix), row[0]})
		}
	}
	return ranges
})

// embeddedIPv4 returns the IPv4 address that a mapped, NAT64 or 6to4 address leads to, and any other as it is.
func embeddedIPv4(address netip.Addr) netip.Addr {
	address = address.WithZone("").Unmap()
	raw := address.As16()
	switch {
	case [12]byte(raw[:12]) == [12]byte{0, 0x64, 0xff, 0x9b}:
		return netip.AddrFrom4([4]byte(raw[12:]))
	case raw[0] == 0x20 && raw[1] == 0x02:
		return netip.AddrFrom4([4]byte(raw[2:6]))
	}
	return address
}

// forbiddenKind says what kind of address this is if a space may not reach it, and is otherwise empty.
func (c Config) forbiddenKind(address netip.Addr, own []netip.Addr) string {
	address = embeddedIPv4(address)
	if slices.ContainsFunc(c.AllowPrivate, func(allowed netip.Prefix) bool { return allowed.Contains(address) }) {
		return ""
	}
	for _, special := range specialRanges() {
		if special.prefix.Contains(address) {
			return special.kind
		}
	}
	if slices.ContainsFunc(own, func(mine netip.Addr) bool { return embeddedIPv4(mine) == address }) {
		return "the server's own"
	}
	return ""
}

func interfaceAddresses() (own []netip.Addr, err error) {
	found, err := net.InterfaceAddrs()
	for _, entry := range found {
		if network, ok := entry.(*net.IPNet); ok {
			address, _ := netip.AddrFromSlice(network.IP)
			own = append(own, address)
		}
	}
	return own, err
}
