package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/space/history"
	"github.com/agent-spaces/spaces/internal/space/pool"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Create makes a space that lasts until it is destroyed or expires.
func (s *Service) Create(ctx context.Context, caller Caller, options protocol.SpaceOptions) (Space, error) {
	if s.history == history.Discard {
		return Space{}, errors.New("a lasting space needs a store")
	}
	return s.create(ctx, caller, options, lasting)
}

// Scratch makes a space of which nothing is kept: no record, no runs, no
// files. It does not expire, and lasts until Destroy or Close.
func (s *Service) Scratch(ctx context.Context, caller Caller, options protocol.SpaceOptions) (Space, error) {
	return s.create(ctx, caller, options, scratch)
}

func (s *Service) create(ctx context.Context, caller Caller, options protocol.SpaceOptions, kind kind) (Space, error) {
	if err := options.Validate(); err != nil {
		return Space{}, err
	}
	planned, err := s.plan(ctx, caller, "", options, kind)
	if err != nil {
		return Space{}, err
	}
	done, err := s.admit()
	if err != nil {
		return Space{}, err
	}
	defer done()
	defer s.pool.DeferRefill()()
	sp, err := planned.fromPool(ctx)
	if err != nil {
		return Space{}, err
	}
	s.log.Debug("space created", "space", sp.id, "key", sp.keyID)
	return Space{sp, caller}, nil
}

// A plan is a space that a caller may have, and that has no sandbox yet.
type plan struct {
	service *Service
	caller  Caller
	kind    kind
	settings
	// ttl is zero for a space that never expires.
	ttl time.Duration
	// kernels had state in the space that its image is a snapshot of.
	kernels []store.Kernel
}

// plan checks valid options against the operator's rules. prefix precedes the field that an error names.
func (s *Service) plan(
	ctx context.Context, caller Caller, prefix string, options protocol.SpaceOptions, kind kind,
) (*plan, error) {
	if err := s.rules.checkCeilings(prefix+"limits", options.Limits); err != nil {
		return nil, err
	}
	if err := s.Capabilities(caller).checkGrants(ctx, prefix, options.Capabilities); err != nil {
		return nil, err
	}
	if err := s.checkSecrets(ctx, caller, prefix, options.Secrets); err != nil {
		return nil, err
	}
	rules, err := s.rules.checkPolicy(prefix, options)
	if err != nil {
		return nil, err
	}
	record := store.Space{
		KeyID: caller.KeyID, Name: options.Name, Description: options.Description,
		Policy: cmp.Or(options.Policy, policy.Default), PolicyOverrides: options.PolicyOverrides,
		Image: options.Image, Login: loginOf(options), Limits: overlay(s.rules.defaultLimits(), options.Limits),
		Env: maps.Clone(options.Env), Metadata: maps.Clone(options.Metadata), Volumes: slices.Clone(options.Volumes),
		Capabilities: slices.Compact(slices.Sorted(slices.Values(options.Capabilities))),
		Secrets:      maps.Clone(options.Secrets),
		Sliding:      options.TTLSeconds == nil,
	}
	return &plan{
		service: s, caller: caller, kind: kind, settings: settings{record, rules},
		ttl: s.timeouts.lifetime(options.TTLSeconds),
	}, nil
}

// pinImage completes the record with the image that its name stands for now,
// and with that image's login. The image cannot be removed until release.
func (p *plan) pinImage(ctx context.Context) (release func(), err error) {
	image, release, err := p.service.images.Hold(ctx, p.caller, p.record.Image)
	p.record.Image, p.record.ImageID, p.kernels = image.Name, image.ID, image.Kernels
	p.record.Login = completeLogin(p.record.Login, image.Login)
	return release, err
}

// fromPool is start, with the image that the plan names and a sandbox from the pool.
func (p *plan) fromPool(ctx context.Context) (*space, error) {
	release, err := p.pinImage(ctx)
	if err != nil {
		return nil, err
	}
	defer release()
	return p.start(ctx, p.service.pool.Take)
}

// start makes the space live, or leaves nothing. newSandbox is called once there is room, and may amend the record.
func (p *plan) start(
	ctx context.Context, newSandbox func(context.Context, sandbox.Spec) (pool.Sandbox, error),
) (*space, error) {
	s := p.service
	spec, err := s.specOf(p.record, p.policy)
	if err != nil {
		return nil, err
	}
	if !p.kind.keepsFiles {
		// A temporary spec needs a bucket of its own in the pool,
		// so it is used only where it saves more than that costs.
		spec.Temporary = s.poolsTemporary() || p.record.Image != s.images.DefaultName() && s.traits.VolatileLayers
	}
	if err := s.spaces.slots.Acquire(p.record.KeyID, p.caller.Admin); err != nil {
		return nil, err
	}
	fresh, err := newSandbox(ctx, spec)
	if err != nil {
		s.spaces.slots.Release(p.record.KeyID)
		return nil, err
	}
	record := p.record
	record.ID, record.Name, record.CreatedAt, record.ExpiresAt = fresh.ID, cmp.Or(record.Name,
		fresh.ID), store.Now(), nil
	if p.kind.recorded && p.ttl > 0 {
		record.ExpiresAt = new(record.CreatedAt.Add(p.ttl))
	}
	sp := s.newSpace(record, p.policy, p.kind)
	sp.setSandbox(fresh.Sandbox)
	sp.state = running
	s.spaces.add(sp)
	if spec.Login.User != "" { // only the guest can tell whether the image has that account
		_, err = fresh.Sandbox.Guest().Home(ctx, "")
	}
	if err == nil {
		err = makeWorkdir(ctx, fresh.Sandbox.Guest(), record.Login)
	}
	err = sp.explain(err)
	if err == nil {
		err = sp.persist(context.WithoutCancel(ctx))
	}
	if err != nil {
		sp.end(err)
		sp.close()
		return nil, err
	}
	sp.inheritKernels(context.WithoutCancel(ctx), p.kernels)
	return sp, nil
}

// persist records a new space before it keeps the files, so that no crash leaves files that nobody knows of.
// It fails for a space of any kind that the service's Close may have missed.
func (sp *space) persist(ctx context.Context) error {
	if !sp.kind.recorded {
		return context.Cause(sp.life)
	}
	if _, err := sp.enter(ctx, updating); err != nil {
		return err
	}
	defer sp.settle()
	done, err := sp.service.leaser.Acquire(ctx, sp.id)
	if err != nil {
		return err
	}
	sp.leasedAwake = true
	if err := sp.recordHistory.CreateSpace(ctx, *sp.record()); err != nil {
		done()
		return fmt.Errorf("record space %s: %w", sp.id, err)
	}
	if err := sp.box.Keep(ctx); err != nil {
		undoErr := sp.recordHistory.DestroySpace(ctx, sp.id, store.Now())
		if undoErr == nil {
			done()
		}
		return errors.Join(fmt.Errorf("keep the files of %s: %w", sp.id, err), undoErr)
	}
	done()
	sp.hasFiles = true
	return nil
}
