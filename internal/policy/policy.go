// Package policy decides what a space may do. Its functions are pure.
package policy

import (
	"time"

	"github.com/agent-spaces/spaces/protocol"
)

// SKELETON: the signatures are the contract with the other packages. The bodies are to be written.

// Default is the policy of a space that names none.
const Default = "standard"

// Verdict is what a Decision comes to.
type Verdict int

// The verdicts. The zero one denies.
const (
	Deny Verdict = iota
	Ask
	Allow
)

// A Decision is a policy's answer. All but Allow come with the other fields.
type Decision struct {
	Verdict Verdict
	// Rule is the field that decided, such as shell.blockedPatterns.
	Rule string
	// Reason names the rule and the pattern. Suggestion is a way forward that a
	// model can follow. Both begin in lower case and end with no full stop.
	Reason, Suggestion string
}

// Access is what a request does with a path.
type Access int

// The kinds of access.
const (
	Read Access = iota
	Write
)

// A Named is a policy in the operator's configuration.
type Named struct {
	// Base is the preset that it changes, by default the standard one.
	Base string `json:"base,omitempty"`
	protocol.PolicyOverrides
}

// A Catalog holds the presets, the named policies and the ceiling. A nil one has the presets alone.
type Catalog struct{}

// NewCatalog checks the operator's configuration. Its errors name the field, under policies.NAME or policyCeiling.
func NewCatalog(named map[string]Named, ceiling protocol.PolicyOverrides) (*Catalog, error) {
	return &Catalog{}, nil
}

// Resolve returns a policy with overrides, bounded by the ceiling. Its error is a new protocol.Invalid that names `policy` or a place under `policyOverrides`.
func (c *Catalog) Resolve(name string, overrides protocol.PolicyOverrides) (*Policy, error) {
	return &Policy{}, nil
}

// CheckCeiling returns a POLICY_DENIED, shaped as protocol.Invalid shapes its errors, for an override that plainly asks for more than the ceiling gives.
func (c *Catalog) CheckCeiling(overrides protocol.PolicyOverrides) error { return nil }

// Merge lays changes over base, field by field.
func Merge(base, changes protocol.PolicyOverrides) protocol.PolicyOverrides { return base }

// Missing returns the policy of a space whose own is no longer defined. It denies everything.
func Missing(name string) *Policy { return &Policy{} }

// A Policy is immutable, so its methods may run at once.
type Policy struct{}

var allow = Decision{Verdict: Allow}

// Shell judges a bash script. env holds the variables that callers set for it.
func (p *Policy) Shell(script string, env map[string]string) Decision { return allow }

// Argv judges a program that is started with no shell.
func (p *Policy) Argv(argv []string, env map[string]string) Decision { return allow }

// DefaultTimeout is that of an operation that gives none.
func (p *Policy) DefaultTimeout() time.Duration { return 30 * time.Second }

// MaxTimeout is the most that an operation may ask for.
func (p *Policy) MaxTimeout() time.Duration { return 10 * time.Minute }

// ExecTimeout returns the timeout of a command in the user's own foreground, where zero is none.
// A preset's timeouts do not bind it; ones that an override, a named policy or the ceiling gives do.
func (p *Policy) ExecTimeout(asked time.Duration) (time.Duration, Decision) { return asked, allow }

// ReadOnly reports whether the workspace is mounted so.
func (p *Policy) ReadOnly() bool { return false }

// HasPathRules reports whether Path depends on the path.
func (p *Policy) HasPathRules() bool { return true }

// Path judges a clean, absolute path in the space, which may hold any bytes.
func (p *Policy) Path(path string, access Access, isDir bool) Decision { return allow }

// FileSize judges a file that passes through the API, either way. It allocates nothing when it allows.
func (p *Policy) FileSize(size int64) Decision { return allow }

// NetworkEnabled reports whether any connection could be allowed.
func (p *Policy) NetworkEnabled() bool { return false }

// Connect judges a connection to a host name or an IP address, in any spelling.
func (p *Policy) Connect(host string, port int) Decision { return Decision{} }

// Lookup judges a DNS query. It allows a name that Connect allows on some port,
// and returns those ports; anyPort is set if they are too many to list.
func (p *Policy) Lookup(host string) (ports []int, anyPort bool, decision Decision) {
	return nil, false, Decision{}
}
