package policy

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/protocol"
)

// CheckCeiling returns a POLICY_DENIED, shaped as protocol.Invalid shapes its errors, for an override that plainly asks for more than the ceiling gives.
// It only spares the caller a surprise: what it lets pass is still bounded, in each decision.
func (c *Catalog) CheckCeiling(overrides protocol.PolicyOverrides) error {
	if c == nil || c.ceiling == nil || isEmpty(overrides) {
		return nil
	}
	asked, err := compile("policyOverrides", overrides)
	if err != nil {
		return err
	}
	return cmp.Or(c.ceiling.admitFiles(overrides.Filesystem, asked), c.ceiling.admitShell(overrides.Shell, asked), c.ceiling.admitNetwork(overrides.Network, asked))
}

func (l *layer) admitFiles(fields protocol.FilesystemPolicy, asked *layer) error {
	switch {
	case valueOr(fields.Enabled, false) && !l.files:
		return exceeds("filesystem.enabled", "file operations are turned off")
	case !valueOr(fields.ReadOnly, true) && l.readOnly:
		return exceeds("filesystem.readOnly", "workspaces are read-only")
	case valueOr(fields.MaxFileSize, 0) > l.maxFileSize:
		return exceeds("filesystem.maxFileSize", "the most is %d bytes", l.maxFileSize)
	case fields.AllowedPaths != nil && !asked.allowedPaths.bounds() && l.allowedPaths.bounds():
		return exceeds("filesystem.allowedPaths", "the allowed paths are: %s", l.allowedPaths)
	}
	for i, rule := range asked.allowedPaths.rules {
		named := path.Join(string(rule.root), path.Join(rule.segments...))
		if rule.negated || strings.ContainsAny(named, `*?[\`) {
			continue
		}
		if decision := l.judgePath(named, splitPath(named, false)); decision.Verdict == Deny && l.judgePath(named, splitPath(named, true)).Verdict == Deny {
			return exceeds(fmt.Sprintf("filesystem.allowedPaths[%d]", i), "%s", decision.Reason)
		}
	}
	return nil
}

func (l *layer) admitShell(fields protocol.ShellPolicy, asked *layer) error {
	usual := shorter(l.timeouts.usual, l.timeouts.most)
	switch {
	case valueOr(fields.Enabled, false) && !l.shell:
		return exceeds("shell.enabled", "commands are turned off")
	case usual > 0 && asked.timeouts.usual > usual:
		return exceeds("shell.timeout", "the most is %d ms", usual.Milliseconds())
	case l.timeouts.most > 0 && asked.timeouts.most > l.timeouts.most:
		return exceeds("shell.maxTimeout", "the most is %d ms", l.timeouts.most.Milliseconds())
	case fields.AllowedCommands != nil && !asked.allowedCommands.bounds() && l.allowedCommands.bounds():
		return exceeds("shell.allowedCommands", "the allowed commands are: %s", l.allowedCommands)
	}
	for i, text := range asked.allowedCommands.texts {
		if l.plainlyRefuses(text) {
			return exceeds(fmt.Sprintf("shell.allowedCommands[%d]", i), "it does not allow %q", text)
		}
	}
	return nil
}

// plainlyRefuses reads a pattern as the command that it names.
func (l *layer) plainlyRefuses(pattern string) bool {
	script, err := shellrule.Parse(pattern, nil)
	if err != nil {
		return false
	}
	found, refused := matching(script, l.blockedPatterns)
	if !refused && l.allowedCommands.bounds() {
		found, refused = script.Outside(l.allowedCommands.rules)
	}
	return refused && found.Doubt == ""
}

func (l *layer) admitNetwork(fields protocol.NetworkPolicy, asked *layer) error {
	switch {
	case !asked.network:
		return nil
	case fields.Enabled != nil && !l.network:
		return exceeds("network.enabled", "the network is turned off")
	case len(fields.AllowedDomains) > 0 && !l.network:
		return exceeds("network.allowedDomains", "the network is turned off")
	}
	for i, rule := range asked.allowedDomains.rules {
		ports := rule.ports
		if ports == nil {
			ports = []int{everyPort}
		}
		// A rule that names no port is of use if either of its two is.
		decision := l.judgeHost(rule.host, ports[len(ports)-1])
		if decision.Verdict == Deny && l.judgeHost(rule.host, ports[0]).Verdict == Deny {
			return exceeds(fmt.Sprintf("network.allowedDomains[%d]", i), "%s", decision.Reason)
		}
	}
	return nil
}
