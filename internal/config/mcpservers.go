package config

import (
	"maps"
	"net/url"
	"slices"
	"strings"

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
}

// MCPServers holds servers by the name of their capability.
type MCPServers map[string]MCPServer

// resolve checks the servers. Each runs in base unless it says otherwise, so
// that the directory of a local command cannot choose the program.
func (m MCPServers) resolve(base string) error {
	for _, name := range slices.Sorted(maps.Keys(m)) {
		server, place := m[name], "mcpServers."+name
		if (protocol.SpaceOptions{Capabilities: []string{name}}).Validate() != nil {
			return protocol.Invalid(place, "want a name of lower-case letters, digits and single hyphens that begins with a letter, such as my-crm")
		}
		if name == "http" {
			return protocol.Invalid(place, "that is the name of a built-in capability; choose another")
		}
		err := server.check(place)
		if err != nil {
			return err
		}
		if server.Cwd, err = HostPath(server.Cwd, base); err != nil {
			return protocol.Invalid(place+".cwd", "%v", err)
		}
		m[name] = server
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
	if parsed, err := url.Parse(s.URL); err != nil || parsed.Host == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return protocol.Invalid(place+".url", "want one such as https://crm.example/mcp")
	}
	return nil
}
