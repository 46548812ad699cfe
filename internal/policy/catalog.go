package policy

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/agent-spaces/spaces/protocol"
)

// Default is the policy of a space that names none.
const Default = "standard"

// presets are compiled on first use, to keep start-up light.
var presets = map[string]func() *definition{
	// Only this preset blocks paths: the others allow commands, which could read those paths anyway.
	"restrictive": preset(protocol.PolicyOverrides{
		Filesystem: protocol.FilesystemPolicy{
			ReadOnly: new(true), MaxFileSize: new(int64(1 << 20)),
			BlockedPaths: []string{".*", "*.env", "*.key", "*.pem"},
		},
		Shell: protocol.ShellPolicy{
			Enabled: new(false), BlockedPatterns: rootCommands,
			Timeout: new(int64(30_000)), MaxTimeout: new(int64(600_000)),
		},
		Network: protocol.NetworkPolicy{Enabled: new(false), AllowedDomains: []string{}},
	}),
	Default: preset(protocol.PolicyOverrides{
		Shell: protocol.ShellPolicy{
			BlockedPatterns: rootCommands, Timeout: new(int64(30_000)), MaxTimeout: new(int64(600_000)),
		},
		Network: protocol.NetworkPolicy{Enabled: new(false), AllowedDomains: []string{}},
	}),
	"permissive": preset(protocol.PolicyOverrides{
		Shell:   protocol.ShellPolicy{Timeout: new(int64(300_000)), MaxTimeout: new(int64(3_600_000))},
		Network: protocol.NetworkPolicy{AllowedDomains: []string{"*:*"}},
	}),
}

// A definition is a policy before the ceiling is put over it.
type definition struct {
	fields   protocol.PolicyOverrides
	layer    *layer
	explicit timeouts
	offline  bool
}

func preset(fields protocol.PolicyOverrides) func() *definition {
	return sync.OnceValue(func() *definition {
		compiled, err := compile("preset", fields)
		if err != nil {
			panic(err)
		}
		compiled.presetBlocks = true
		return &definition{fields: fields, layer: compiled}
	})
}

// with returns the definition with changes applied. An error names its field under place.
func (d *definition) with(place string, changes protocol.PolicyOverrides) (*definition, error) {
	fields := Merge(d.fields, changes)
	compiled, err := compile(place, fields)
	if err != nil {
		return nil, err
	}
	compiled.presetBlocks = d.layer.presetBlocks && changes.Shell.BlockedPatterns == nil
	given := d.explicit
	if changes.Shell.MaxTimeout != nil {
		given.limit = compiled.timeouts.limit
	}
	if changes.Shell.Timeout != nil {
		given.byDefault = compiled.timeouts.byDefault
		if given.byDefault > compiled.timeouts.limit {
			return nil, protocol.Invalid(place+".shell.timeout",
				"is %d ms, over shell.maxTimeout of %d ms; change both",
				given.byDefault.Milliseconds(), compiled.timeouts.limit.Milliseconds())
		}
	}
	offline := !compiled.network && (d.offline || changes.Network.Enabled != nil)
	return &definition{fields, compiled, given, offline}, nil
}

// A Named is a policy in the operator's configuration.
type Named struct {
	// Base is the preset that it changes, by default the standard one.
	Base string `json:"base,omitempty"`
	protocol.PolicyOverrides
}

// A Catalog holds the presets, the named policies and the ceiling. A nil one has the presets alone.
type Catalog struct {
	named   map[string]*definition
	ceiling *layer
}

// NewCatalog checks the operator's configuration. Its errors name the field, under policies.NAME or policyCeiling.
func NewCatalog(named map[string]Named, ceiling protocol.PolicyOverrides) (*Catalog, error) {
	c := &Catalog{named: make(map[string]*definition, len(named))}
	var err error
	for _, name := range slices.Sorted(maps.Keys(named)) {
		place, base := "policies."+name, presets[cmp.Or(named[name].Base, Default)]
		switch {
		case name == "":
			return nil, protocol.Invalid("policies", "a policy needs a name")
		case presets[name] != nil:
			return nil, protocol.Invalid(place, "is the name of a preset; choose another, and give base: %s", name)
		case base == nil:
			return nil, protocol.Invalid(place+".base",
				"%.80q is not a preset; use one of %s", named[name].Base, new(Catalog).names())
		}
		if c.named[name], err = base().with(place, named[name].PolicyOverrides); err != nil {
			return nil, err
		}
	}
	if !isEmpty(ceiling) {
		if c.ceiling, err = compile("policyCeiling", ceiling); err != nil {
			return nil, err
		}
		c.ceiling.isCeiling = true
	}
	return c, nil
}

func (c *Catalog) names() string {
	names := slices.AppendSeq(slices.Sorted(maps.Keys(presets)), maps.Keys(c.named))
	slices.Sort(names[len(presets):])
	return strings.Join(names, ", ")
}

// Resolve returns a policy with overrides, bounded by the ceiling.
// Its error is a new protocol.Invalid that names `policy` or a place under `policyOverrides`.
func (c *Catalog) Resolve(name string, overrides protocol.PolicyOverrides) (*Policy, error) {
	if c == nil {
		c = &Catalog{}
	}
	d := c.named[name]
	if builtIn := presets[name]; builtIn != nil {
		d = builtIn()
	}
	if d == nil {
		return nil, protocol.Invalid("policy", "%.80q is not a policy; use one of %s", name, c.names())
	}
	if !isEmpty(overrides) {
		var err error
		if d, err = d.with("policyOverrides", overrides); err != nil {
			return nil, err
		}
	}
	if c.ceiling == nil {
		return &Policy{layers: []*layer{d.layer}, explicit: d.explicit, offline: d.offline}, nil
	}
	return &Policy{
		layers: []*layer{d.layer, c.ceiling}, explicit: d.explicit.within(c.ceiling.timeouts), offline: d.offline,
	}, nil
}
