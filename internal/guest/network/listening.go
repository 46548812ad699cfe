package network

import (
	"bufio"
	"encoding/binary"
	"io"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/internal/wire"
)

// maxSocketTable bounds the reading of a table. Linux puts the listeners first.
const maxSocketTable = 1 << 20

// Listening returns the lowest ports at which Dial would reach the workload.
func Listening() (ports []int) {
	for _, path := range []string{"/proc/net/tcp", "/proc/net/tcp6"} {
		if table, err := os.Open(path); err == nil {
			ports = append(ports, listenersIn(io.LimitReader(table, maxSocketTable))...)
			_ = table.Close()
		}
	}
	slices.Sort(ports)
	ports = slices.Compact(ports)
	return ports[:min(len(ports), wire.MaxPorts)]
}

func listenersIn(table io.Reader) (ports []int) {
	const listening = "0A"
	for lines := bufio.NewScanner(table); lines.Scan(); {
		fields := strings.Fields(lines.Text())
		if len(fields) < 4 || fields[3] != listening {
			continue
		}
		at := socketAddress(fields[1])
		address := at.Addr()
		if at.String() != wire.ProxyAddress &&
			(address.IsUnspecified() || address == localhost || address == netip.IPv6Loopback()) {
			ports = append(ports, int(at.Port()))
		}
	}
	return ports
}

// socketAddress reads ADDRESS:PORT in hex, where the address is 32-bit words in the machine's order.
func socketAddress(text string) netip.AddrPort {
	words, digits, _ := strings.Cut(text, ":")
	var octets []byte
	for ; len(words) >= 8; words = words[8:] {
		word, _ := strconv.ParseUint(words[:8], 16, 32)
		octets = binary.NativeEndian.AppendUint32(octets, uint32(word))
	}
	address, _ := netip.AddrFromSlice(octets)
	port, _ := strconv.ParseUint(digits, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}
