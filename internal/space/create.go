package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Create makes a space that lasts until it is destroyed or expires.
func (s *Service) Create(ctx context.Context, caller Caller, options protocol.SpaceOptions) (protocol.Space, error) {
	if s.store == nil {
		return protocol.Space{}, errNoStore
	}
	return s.create(ctx, caller, options, lasting)
}

// Scratch makes a space of which nothing is kept: no record, no runs, no
// files. It does not expire, and lasts until Destroy or Close.
func (s *Service) Scratch(ctx context.Context, caller Caller, options protocol.SpaceOptions) (protocol.Space, error) {
	return s.create(ctx, caller, options, scratch)
}

func (s *Service) create(ctx context.Context, caller Caller, options protocol.SpaceOptions, kind kind) (protocol.Space, error) {
	if err := options.Validate(); err != nil {
		return protocol.Space{}, err
	}
	if err := cmp.Or(s.checkCeilings("limits", options.Limits), s.admitGrants(ctx, "", caller, options.Capabilities)); err != nil {
		return protocol.Space{}, err
	}
	rules, err := s.admitPolicy("", options)
	if err != nil {
		return protocol.Space{}, err
	}
	if err := s.begin(); err != nil {
		return protocol.Space{}, err
	}
	defer s.work.Done()
	defer s.pool.hold()()
	sp, err := s.open(ctx, caller, options, rules, kind)
	if err != nil {
		return protocol.Space{}, err
	}
	s.log.Debug("space created", "space", sp.id, "key", sp.keyID)
	return sp.view(), nil
}

// open makes a live space from valid options, or leaves nothing.
func (s *Service) open(ctx context.Context, caller Caller, options protocol.SpaceOptions, rules *policy.Policy, kind kind) (*space, error) {
	var record store.Space
	imageID, err := s.images.findAndHold(func() (string, error) {
		record = s.recordOf(caller, options)
		err := s.pinImage(ctx, caller, &record)
		return record.ImageID, err
	})
	if err != nil {
		return nil, err
	}
	defer s.images.release(imageID)
	return s.establish(ctx, caller, &record, rules, kind, s.lifetime(options.TTLSeconds), func(spec sandbox.Spec) (unused, error) {
		return s.pool.take(ctx, spec)
	})
}

func (s *Service) recordOf(caller Caller, options protocol.SpaceOptions) store.Space {
	return store.Space{
		KeyID: caller.KeyID, Name: options.Name, Description: options.Description,
		Policy: cmp.Or(options.Policy, policy.Default), PolicyOverrides: options.PolicyOverrides,
		Image: options.Image, User: options.User, Limits: overlay(s.defaultLimits(), options.Limits),
		Env: maps.Clone(options.Env), Metadata: maps.Clone(options.Metadata), Volumes: slices.Clone(options.Volumes),
		Capabilities: slices.Compact(slices.Sorted(slices.Values(options.Capabilities))), Sliding: options.TTLSeconds == nil,
	}
}

// establish makes a live space of a record and the sandbox that start gives, or
// leaves nothing. start is called once there is room, and may amend the record.
func (s *Service) establish(ctx context.Context, caller Caller, record *store.Space, rules *policy.Policy, kind kind, ttl time.Duration, start func(sandbox.Spec) (unused, error)) (*space, error) {
	spec, err := s.specOf(*record, rules)
	if err != nil {
		return nil, err
	}
	if kind == oneShot || kind == scratch { // it says so only where that gains more than a pool in common
		spec.Temporary = s.poolsTemporary() || record.Image != s.options.DefaultImage && s.backend.Traits().VolatileLayers
	}
	if err := s.places.Acquire(record.KeyID, caller.Admin); err != nil {
		return nil, err
	}
	fresh, err := start(spec)
	if err != nil {
		s.places.Release(record.KeyID)
		return nil, err
	}
	record.ID, record.Name, record.CreatedAt, record.ExpiresAt = fresh.id, cmp.Or(record.Name, fresh.id), store.Now(), nil
	if kind == lasting && ttl > 0 {
		record.ExpiresAt = new(record.CreatedAt.Add(ttl))
	}
	sp := s.newSpace(*record, rules, kind)
	sp.mu.Lock()
	defer sp.mu.Unlock()
	sp.attachLocked(fresh.sandbox)
	s.mu.Lock()
	s.spaces[sp.id] = sp
	s.mu.Unlock()

	err = context.Cause(sp.life) // Close may have passed this space by
	if err == nil && kind == lasting {
		err = s.persistLocked(context.WithoutCancel(ctx), sp)
	}
	if err != nil {
		s.forget(sp, err)
		s.releaseLocked(sp)
		return nil, err
	}
	return sp, nil
}

// persistLocked records the space before it keeps the files, so that no crash
// leaves files that nobody knows of.
func (s *Service) persistLocked(ctx context.Context, sp *space) error {
	if s.site != "" {
		if err := s.store.CreateLease(ctx, store.Lease{SpaceID: sp.id, HolderID: s.holderID(), Site: s.site, Awake: true}); err != nil {
			return fmt.Errorf("lease space %s: %w", sp.id, err)
		}
		sp.listedAwake = true
	}
	unmark, err := s.markUnborn(sp.id)
	if errors.Is(err, syscall.ENOSPC) {
		return protocol.Errorf(protocol.CodeAtCapacity, "the disk that holds the data directory is full; free some, or destroy spaces")
	} else if err != nil {
		return fmt.Errorf("record space %s: %w", sp.id, err)
	}
	if err := s.store.CreateSpace(ctx, *sp.record.Load()); err != nil {
		unmark()
		return fmt.Errorf("record space %s: %w", sp.id, err)
	}
	if err := sp.sandbox.Keep(ctx); err != nil {
		undoErr := s.store.DestroySpace(ctx, sp.id, store.Now())
		if undoErr == nil {
			unmark()
		}
		return errors.Join(fmt.Errorf("keep the files of %s: %w", sp.id, err), undoErr)
	}
	unmark()
	sp.hasFiles = true
	return nil
}
