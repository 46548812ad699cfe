package policy

import (
	"errors"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/idna"
)

const (
	maxHostBytes  = 253
	maxLabelBytes = 63
)

var webPorts = []int{80, 443}

// A domainRule matches hosts in the spelling that canonicalHost gives them.
type domainRule struct {
	// host is one host, *.suffix or *.
	host string
	// ports is nil for every port.
	ports []int
}

func parseAllowedDomain(text string) (domainRule, error) { return parseDomain(text, webPorts) }
func parseBlockedDomain(text string) (domainRule, error) { return parseDomain(text, nil) }

func parseDomain(text string, defaultPorts []int) (domainRule, error) {
	if strings.ContainsAny(text, "/@?#") {
		return domainRule{}, errors.New(
			"give the host alone, such as example.com or example.com:8443, and not a URL, a path or an address range")
	}
	rule := domainRule{host: text, ports: defaultPorts}
	// An IPv6 address has a port only after its brackets.
	if i := strings.LastIndexByte(text, ':'); i > 0 && (text[i-1] == ']' || strings.Count(text, ":") == 1) {
		rule.host, rule.ports = text[:i], nil
		if text[i+1:] != "*" {
			port, err := strconv.ParseUint(text[i+1:], 10, 16)
			if err != nil || port == 0 {
				return rule, errors.New("its port must be between 1 and 65535, or *")
			}
			rule.ports = []int{int(port)}
		}
	}
	if rule.host == "*" {
		return rule, nil
	}
	name, isWildcard := strings.CutPrefix(rule.host, "*.")
	if strings.Contains(name, "*") || strings.HasPrefix(name, ".") {
		return rule, errors.New("write *.example.com for the hosts below a domain, or * for all")
	}
	host, isAddress, err := canonicalHost(name)
	rule.host = host
	if isWildcard {
		if isAddress {
			return rule, errors.New("an IP address has no hosts below it")
		}
		rule.host = "*." + host
	}
	return rule, err
}

// canonicalHost returns the one spelling of a host name or an IP address.
func canonicalHost(host string) (canonical string, isAddress bool, err error) {
	if len(host) > utf8.UTFMax*maxHostBytes {
		return "", false, errors.New("the host name is too long")
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r >= utf8.RuneSelf }) {
		if host, err = idna.Lookup.ToASCII(strings.ToValidUTF8(host, " ")); err != nil {
			return "", false, errors.New("it is not a valid international host name")
		}
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	literal := host
	if len(host) > 2 && host[0] == '[' && host[len(host)-1] == ']' {
		literal = host[1 : len(host)-1]
	}
	if address, err := netip.ParseAddr(literal); err == nil && address.Zone() == "" {
		return address.Unmap().String(), true, nil
	}
	return host, false, checkHostName(host)
}

func checkHostName(host string) error {
	if len(host) > maxHostBytes {
		return errors.New("the host name is too long")
	}
	var label string
	for label = range strings.SplitSeq(host, ".") {
		if label == "" || len(label) > maxLabelBytes ||
			strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return errors.New("it is neither a host name nor an IP address")
		}
	}
	// Resolvers read 2130706433, 0x7f.1 and 0177.0.0.1 as addresses, and do not agree on how.
	digits, isHex := strings.CutPrefix(label, "0x")
	if strings.Trim(digits, "0123456789") == "" || isHex && strings.Trim(digits, "0123456789abcdef") == "" {
		return errors.New("an IPv4 address must be four decimal numbers with no leading zeros")
	}
	return nil
}

// coversHost reports whether the rule matches a host. Given another rule's wildcard, it reports whether this
// rule matches every host that that one does.
func (r domainRule) coversHost(host string) bool {
	if suffix, isWildcard := strings.CutPrefix(r.host, "*"); isWildcard {
		return strings.HasSuffix(host, suffix)
	}
	return host == r.host
}

// everyPort stands for the ports that no rule names.
const everyPort = -1

// findDomain returns the first rule that covers a host and a port, or -1.
func findDomain(rules []domainRule, host string, port int) int {
	return slices.IndexFunc(rules, func(r domainRule) bool { return r.covers(host, port) })
}

func (r domainRule) covers(host string, port int) bool {
	return r.coversHost(host) && (r.ports == nil || slices.Contains(r.ports, port))
}
