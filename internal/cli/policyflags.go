package cli

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

// policyFlags are --policy and --allow-net.
type policyFlags struct {
	given string
	hosts []string

	// These are set by loadPolicy.
	chosen policy.Named
	named  map[string]policy.Named
}

func (p *policyFlags) addTo(set *pflag.FlagSet) {
	set.StringVar(&p.given, "policy", "", "the policy, as `NAME|FILE`; a file is YAML or JSON (default standard)")
	set.Func("allow-net",
		"let the space reach a `HOST`, such as example.com, *.example.com or db:5432; may be repeated", p.addHosts)
}

func (p *policyFlags) addHosts(text string) error {
	for host := range strings.SplitSeq(text, ",") {
		hosts := []string{strings.TrimSpace(host)}
		var presets *policy.Catalog
		_, err := presets.Resolve(policy.Default, protocol.PolicyOverrides{
			Network: protocol.NetworkPolicy{AllowedDomains: hosts},
		})
		if err != nil {
			_, problem, _ := strings.Cut(err.Error(), ": ") // after a field's name, which the user did not type
			return errors.New(problem)
		}
		p.hosts = append(p.hosts, hosts...)
	}
	return nil
}

// namesFile goes by the spelling alone, so that no file in the working directory can stand in for a name.
func namesFile(text string) bool {
	return strings.Contains(text, "/") ||
		slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(text)))
}

func (a *app) loadPolicy(p *policyFlags, remote bool) (err error) {
	p.chosen, p.named = policy.Named{Base: p.given}, a.config.Policies
	if namesFile(p.given) {
		p.chosen, err = config.ReadPolicy(p.given)
		if err != nil {
			return badInput{err}
		}
	}
	_, unknown := a.config.Catalog.Resolve(cmp.Or(p.chosen.Base, policy.Default), protocol.PolicyOverrides{})
	switch {
	case unknown != nil && !remote:
		return badInput{fmt.Errorf("--%w", unknown)}
	case unknown != nil && len(p.hosts) > 0 && p.chosen.Network.AllowedDomains == nil:
		a.note("warning: only the server knows the hosts of policy %q, so --allow-net replaces them", p.chosen.Base)
	}
	return nil
}

// merge returns a message's own policy and overrides, with those of the flags
// where it gives none. A policy that it names replaces --policy whole.
func (p *policyFlags) merge(name string, overrides protocol.PolicyOverrides) (string, protocol.PolicyOverrides) {
	chosen := p.chosen
	if name != "" {
		chosen = policy.Named{Base: name}
	}
	if len(p.hosts) > 0 {
		chosen.Network.Enabled, chosen.Network.AllowedDomains = new(true),
			slices.Concat(p.allowedHosts(chosen), p.hosts)
	}
	return chosen.Base, policy.Merge(chosen.PolicyOverrides, overrides)
}

// allowedHosts returns the hosts that a policy allows by itself, since an override replaces the whole list.
func (p *policyFlags) allowedHosts(chosen policy.Named) []string {
	preset, layers := chosen.Base, []protocol.NetworkPolicy{chosen.Network}
	if named, ok := p.named[chosen.Base]; ok {
		preset, layers = named.Base, []protocol.NetworkPolicy{named.Network, chosen.Network}
	}
	var hosts []string
	enabled := preset == "permissive"
	if enabled {
		hosts = []string{"*:*"}
	}
	for _, layer := range layers {
		if layer.AllowedDomains != nil {
			hosts, enabled = layer.AllowedDomains, true
		}
		if layer.Enabled != nil {
			enabled = *layer.Enabled
		}
	}
	if !enabled {
		return nil
	}
	return hosts
}
