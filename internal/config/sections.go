package config

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"reflect"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

// Sections are the structured parts of the config file, which no flag or
// variable can give. A field with a json tag is all that a new one needs.
type Sections struct {
	Policies      map[string]policy.Named  `json:"policies"`
	PolicyCeiling protocol.PolicyOverrides `json:"policyCeiling"`
	Network       Network                  `json:"network"`
	Volumes       Volumes                  `json:"volumes,omitempty"`
	MCPServers    MCPServers               `json:"mcpServers,omitempty"`
}

// Network holds the private hosts and ranges that the operator lets spaces reach. A policy must still allow them.
type Network struct {
	Hosts        map[string]netip.Addr `json:"hosts"`
	AllowPrivate []netip.Prefix        `json:"allowPrivate"`
}

// check refuses a name that no connection could ever match.
func (n Network) check() error {
	for _, name := range slices.Sorted(maps.Keys(n.Hosts)) {
		if name == "" || strings.ContainsAny(name, ":/*, ") {
			return protocol.Invalid("network.hosts."+name,
				"want one host name, with no port or wildcard, such as db.internal")
		}
	}
	return nil
}

// ReadPolicy reads and checks a YAML or JSON file that is shaped like a named
// policy. Its base is left for whoever makes the space to check.
func ReadPolicy(path string) (named policy.Named, err error) {
	f, entries, err := parseFile(path, "policy")
	if err != nil {
		return named, err
	}
	if len(entries) == 0 {
		return named, fmt.Errorf("%s holds no policy; one looks like: shell: {blockedPatterns: [curl]}", f.path)
	}
	if err := f.readFields(entries, fieldsOf(reflect.ValueOf(&named).Elem()), ""); err != nil {
		return named, err
	}
	var presets *policy.Catalog
	if _, err := presets.Resolve(policy.Default, named.PolicyOverrides); err != nil {
		return named, f.locate(err, "policyOverrides.")
	}
	return named, nil
}

// parseScalar reads text as the kind of value that target holds. A number's place gives its unit.
func parseScalar(text, place string, target any) (any, error) {
	switch target.(type) {
	case string:
		if strings.Contains(place, "shell.") { // a pattern pasted with no-break spaces would never match
			text = strings.ReplaceAll(text, "\u00a0", " ")
		}
		return text, nil
	case bool:
		return parseBool(text)
	case netip.Addr:
		return parseIP(text)
	case netip.Prefix:
		return parseRange(text)
	case int64:
		if strings.HasSuffix(place, "Size") {
			return parseBytes(text)
		}
		if strings.HasSuffix(strings.ToLower(place), "timeout") {
			return parseMilliseconds(text)
		}
		return parseInteger(text)
	case int:
		if strings.HasSuffix(place, "Mb") {
			return ParseMegabytes(text)
		}
		return ParseCount(text)
	case float64:
		return ParseCPUs(text)
	case protocol.User:
		return protocol.User(text), nil
	}
	return nil, fmt.Errorf("a %T cannot be read from a file", target)
}

func parseIP(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if err != nil {
		return address, errors.New("want an IP address with no port, such as 10.0.0.5")
	}
	return address, nil
}

func parseRange(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Prefix(address.BitLen())
	}
	prefix, err := netip.ParsePrefix(text)
	if err != nil {
		return prefix, errors.New("want an IP address or a range, such as 10.0.0.0/8")
	}
	return prefix.Masked(), nil
}
