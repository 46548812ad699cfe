package policy

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/protocol"
)

// CheckCeiling returns a POLICY_DENIED, shaped as protocol.Invalid shapes its errors,
// for an override that plainly asks for more than the ceiling gives.
// It is only an early warning: the ceiling still applies to every decision, whatever passes here.
func (c *Catalog) CheckCeiling(overrides protocol.PolicyOverrides) error {
	if c == nil || c.ceiling == nil || isEmpty(overrides) {
		return nil
	}
	asked, err := compile("policyOverrides", overrides)
	if err != nil {
		return err
	}
	if err := c.ceiling.checkFileOverrides(overrides.Filesystem, asked); err != nil {
		return err
	}
	if err := c.ceiling.checkShellOverrides(overrides.Shell, asked); err != nil {
		return err
	}
	return c.ceiling.checkNetworkOverrides(overrides.Network, asked)
}

func (l *layer) checkFileOverrides(fields protocol.FilesystemPolicy, asked *layer) error {
	switch {
	case valueOr(fields.Enabled, false) && !l.files:
		return ceilingError("filesystem.enabled", "file operations are turned off")
	case !valueOr(fields.ReadOnly, true) && l.readOnly:
		return ceilingError("filesystem.readOnly", "workspaces are read-only")
	case valueOr(fields.MaxFileSize, 0) > l.maxFileSize:
		return ceilingError("filesystem.maxFileSize", "the most is %d bytes", l.maxFileSize)
	case fields.AllowedPaths != nil && !asked.allowedPaths.restricts() && l.allowedPaths.restricts():
		return ceilingError("filesystem.allowedPaths", "the allowed paths are: %s", l.allowedPaths)
	}
	for i, rule := range asked.allowedPaths.rules {
		named := path.Join(rule.segments...)
		if rule.negated || strings.ContainsAny(named, globCharacters) {
			continue
		}
		var decision Decision
		passes := func(dir string) bool {
			decision = l.judgePath(path.Join(dir, named), false, workspace)
			return decision.Verdict != Deny || l.judgePath(path.Join(dir, named), true, workspace).Verdict != Deny
		}
		if !slices.ContainsFunc(usualDirs[rule.anchor], passes) {
			return ceilingError(fmt.Sprintf("filesystem.allowedPaths[%d]", i), "%s", decision.Reason)
		}
	}
	return nil
}

func (l *layer) checkShellOverrides(fields protocol.ShellPolicy, asked *layer) error {
	byDefault := shorter(l.timeouts.byDefault, l.timeouts.limit)
	switch {
	case valueOr(fields.Enabled, false) && !l.shell:
		return ceilingError("shell.enabled", "commands are turned off")
	case byDefault > 0 && asked.timeouts.byDefault > byDefault:
		return ceilingError("shell.timeout", "the most is %d ms", byDefault.Milliseconds())
	case l.timeouts.limit > 0 && asked.timeouts.limit > l.timeouts.limit:
		return ceilingError("shell.maxTimeout", "the most is %d ms", l.timeouts.limit.Milliseconds())
	case fields.AllowedCommands != nil && !asked.allowedCommands.restricts() && l.allowedCommands.restricts():
		return ceilingError("shell.allowedCommands", "the allowed commands are: %s", l.allowedCommands)
	}
	for i, text := range asked.allowedCommands.texts {
		if l.deniesPattern(text) {
			return ceilingError(fmt.Sprintf("shell.allowedCommands[%d]", i), "it does not allow %q", text)
		}
	}
	return nil
}

// deniesPattern parses a pattern as a command, and reports whether the layer would surely deny that.
func (l *layer) deniesPattern(pattern string) bool {
	script, err := shellrule.Parse(pattern, nil)
	if err != nil {
		return false
	}
	found, refused := matching(script, l.blockedPatterns)
	if !refused && l.allowedCommands.restricts() {
		found, refused = script.Outside(l.allowedCommands.rules)
	}
	return refused && found.Doubt == ""
}

func (l *layer) checkNetworkOverrides(fields protocol.NetworkPolicy, asked *layer) error {
	switch {
	case !asked.network:
		return nil
	case fields.Enabled != nil && !l.network:
		return ceilingError("network.enabled", "the network is turned off")
	case len(fields.AllowedDomains) > 0 && !l.network:
		return ceilingError("network.allowedDomains", "the network is turned off")
	}
	for i, rule := range asked.allowedDomains.rules {
		ports := rule.ports
		if ports == nil {
			ports = []int{everyPort}
		}
		// A rule with no port means 80 and 443, and passes if the ceiling allows either.
		decision := l.judgeHost(rule.host, ports[len(ports)-1])
		if decision.Verdict == Deny && l.judgeHost(rule.host, ports[0]).Verdict == Deny {
			return ceilingError(fmt.Sprintf("network.allowedDomains[%d]", i), "%s", decision.Reason)
		}
	}
	return nil
}
