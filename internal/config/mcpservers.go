package config

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/agent-spaces/spaces/protocol"
)

// An MCPServer is a source of a capability, in the shape that MCP hosts use.
type MCPServer struct {
	// Type only confirms what Command or URL says.
	Type    string            `json:"type"`
	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
	// Cwd is absolute once Load has returned.
	Cwd             string            `json:"cwd"`
	URL             string            `json:"url"`
	Headers         map[string]string `json:"headers"`
	RequireApproval []string          `json:"requireApproval"`
	Disabled        bool              `json:"disabled"`
	otherHostsKeys
}

// otherHostsKeys are read and ignored, so that an entry can be pasted. A key
// that withholds tools must not be among them.
type otherHostsKeys struct {
	AlwaysAllow   json.RawMessage `json:"alwaysAllow"`
	AutoApprove   json.RawMessage `json:"autoApprove"`
	Description   json.RawMessage `json:"description"`
	Timeout       json.RawMessage `json:"timeout"`
	TransportType json.RawMessage `json:"transportType"`
	Trust         json.RawMessage `json:"trust"`
}

// MCPServers holds servers by the name of their capability. Once Load has returned, none is disabled.
type MCPServers map[string]MCPServer

// CapabilityName spells a server's name as a capability's: GitHub as github, and
// my_server as my-server. One that has no such spelling is returned as it is.
func CapabilityName(server string) string {
	isPunctuation := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	if name := strings.Join(strings.FieldsFunc(strings.ToLower(server), isPunctuation), "-"); isCapabilityName(name) {
		return name
	}
	return server
}

func isCapabilityName(name string) bool {
	return protocol.SpaceOptions{Capabilities: []string{name}}.Validate() == nil
}

// resolve checks the servers. Each runs in base unless it says otherwise, so
// that the directory of a local command cannot choose the program.
func (m MCPServers) resolve(base string) error {
	written, keys := maps.Clone(m), map[string]string{}
	clear(m)
	for _, key := range slices.Sorted(maps.Keys(written)) {
		server, name, place := written[key], CapabilityName(key), "mcpServers."+key
		switch {
		case server.Disabled:
			continue
		case !isCapabilityName(name):
			return protocol.Invalid(place,
				"want a name that begins with a letter and is up to 64 ASCII characters, such as my-crm")
		case name == "http":
			return protocol.Invalid(place, "that is the name of a built-in capability; choose another")
		case keys[name] != "":
			return protocol.Invalid(place, "would be the capability %s, as %s is; rename one of them", name, keys[name])
		}
		err := server.check(place)
		if err != nil {
			return err
		}
		if server.Cwd, err = HostPath(server.Cwd, base); err != nil {
			return protocol.Invalid(place+".cwd", "%v", err)
		}
		m[name], keys[name] = server, key
	}
	return nil
}

// check quotes no value, since any may be a secret.
func (s MCPServer) check(place string) error {
	switch {
	case (s.Command == "") == (s.URL == ""):
		return protocol.Invalid(place, "needs either a command or a url")
	case s.Command != "" && (len(s.Headers) > 0 || s.Type != "" && s.Type != "stdio"):
		return protocol.Invalid(place, "has a command, so it takes no headers, and no type but stdio")
	case s.Command != "":
		return nil
	case len(s.Args) > 0 || len(s.Env) > 0 || s.Cwd != "":
		return protocol.Invalid(place, "has a url, so it takes no args, env or cwd")
	case s.Type != "" && !strings.HasSuffix(strings.ToLower(s.Type), "http"):
		return protocol.Invalid(place+".type", "want http: a url must speak MCP's streamable HTTP")
	}
	parsed, err := url.Parse(s.URL)
	if err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return protocol.Invalid(place+".url", "want one such as https://crm.example/mcp")
	}
	return nil
}
