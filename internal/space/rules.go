package space

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Rules are what the operator lets spaces have.
type Rules struct {
	// Policies holds the named policies and the ceiling. Nil means the presets alone.
	Policies *policy.Catalog
	// Ceilings bound a space's limits. A zero field sets no bound.
	Ceilings protocol.Limits
	// ForbidRoot refuses spaces that run as their own root.
	ForbidRoot bool
	// Volumes holds what callers may mount, by name.
	Volumes map[string]Volume
	// Mounts are the local user's, and show in every space.
	Mounts []sandbox.Mount
	// Network holds the addresses that the operator vouches for.
	Network egress.Config
	// AskHost, if set, decides on the hosts that a policy neither allows nor blocks.
	AskHost HostAsker
}

// A Volume is a host directory or file that callers may ask for by name.
type Volume struct {
	Path     string
	ReadOnly bool
}

func (r *Rules) resolve(name string, overrides protocol.PolicyOverrides) (*policy.Policy, error) {
	rules, err := r.Policies.Resolve(name, overrides)
	if err == nil && r.AskHost != nil {
		rules = rules.WithHostApproval()
	}
	return rules, err
}

// policyOf resolves a record's policy. One that the configuration no longer defines denies everything.
func (r *Rules) policyOf(record store.Space, log *slog.Logger) *policy.Policy {
	rules, err := r.resolve(record.Policy, record.PolicyOverrides)
	if err != nil {
		log.Warn("a space's policy no longer resolves, so all is denied there", "space", record.ID, "error", err)
		return policy.Missing(record.Policy)
	}
	return rules
}

// policyFor adapts a policy to a space, whose image may be what gives it sudo.
func policyFor(login store.Login, rules *policy.Policy) *policy.Policy {
	if login.Sudo {
		return rules.WithSudo()
	}
	return rules
}

// checkPolicy resolves the policy that a caller asks for. prefix precedes the fields that an error names.
func (r *Rules) checkPolicy(prefix string, options protocol.SpaceOptions) (*policy.Policy, error) {
	rules, err := r.resolve(cmp.Or(options.Policy, policy.Default), options.PolicyOverrides)
	if err == nil {
		err = r.Policies.CheckCeiling(options.PolicyOverrides)
	}
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Details["field"] != nil {
		refusal.Message = prefix + refusal.Message
		refusal.Details["field"] = fmt.Sprint(prefix, refusal.Details["field"])
	}
	return rules, err
}

// overlay returns base with the fields that changes gives.
func overlay(base, changes protocol.Limits) protocol.Limits {
	return protocol.Limits{
		MemoryMB:  cmp.Or(changes.MemoryMB, base.MemoryMB),
		CPUs:      cmp.Or(changes.CPUs, base.CPUs),
		Processes: cmp.Or(changes.Processes, base.Processes),
		DiskMB:    cmp.Or(changes.DiskMB, base.DiskMB),
	}
}

func (r *Rules) defaultLimits() protocol.Limits {
	defaults := protocol.DefaultLimits()
	ceilings := overlay(defaults, r.Ceilings)
	return protocol.Limits{
		MemoryMB:  min(defaults.MemoryMB, ceilings.MemoryMB),
		CPUs:      min(defaults.CPUs, ceilings.CPUs),
		Processes: min(defaults.Processes, ceilings.Processes),
		DiskMB:    min(defaults.DiskMB, ceilings.DiskMB),
	}
}

// checkCeilings returns the first fault in the limits that a request gives in the named field.
func (r *Rules) checkCeilings(field string, asked protocol.Limits) error {
	return cmp.Or(
		checkCeiling(field+".memoryMb", asked.MemoryMB, r.Ceilings.MemoryMB),
		checkCeiling(field+".cpus", asked.CPUs, r.Ceilings.CPUs),
		checkCeiling(field+".processes", asked.Processes, r.Ceilings.Processes),
		checkCeiling(field+".diskMb", asked.DiskMB, r.Ceilings.DiskMB),
	)
}

func checkCeiling[N int | float64](field string, asked, ceiling N) error {
	if ceiling > 0 && asked > ceiling {
		return protocol.Invalid(field, "must be at most %v, the ceiling on this machine, not %v", ceiling, asked)
	}
	return nil
}

// mountsOf returns a space's mounts, or says what it asks for that the operator does not give.
func (r *Rules) mountsOf(record store.Space) ([]sandbox.Mount, error) {
	mounts := slices.Clone(r.Mounts)
	for i, asked := range record.Volumes {
		volume, ok := r.Volumes[asked.Name]
		if !ok {
			known := "it names none"
			if len(r.Volumes) > 0 {
				known = "it names " + strings.Join(slices.Sorted(maps.Keys(r.Volumes)), ", ")
			}
			field := fmt.Sprintf("volumes[%d].name", i)
			return nil, protocol.Invalid(field, "the configuration has no volume %q; %s", asked.Name, known)
		}
		mounts = append(mounts, sandbox.Mount{
			Source: volume.Path, Target: asked.Target(), ReadOnly: volume.ReadOnly || asked.ReadOnly,
		})
	}
	return mounts, nil
}

// volumesOf returns a space's volumes as they are in force.
func (r *Rules) volumesOf(record store.Space, rules *policy.Policy) []protocol.Volume {
	volumes := slices.Clone(record.Volumes)
	for i, asked := range volumes {
		volumes[i].Path = asked.Target()
		volumes[i].ReadOnly = asked.ReadOnly || r.Volumes[asked.Name].ReadOnly || rules.ReadOnly()
	}
	return volumes
}
