package space

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"time"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// maxRemaining keeps an expiry, however often extended, within what dates can say.
const maxRemaining = 100 * 365 * 24 * time.Hour

// Update changes what the update gives, all or nothing. A change that a
// running sandbox cannot take restarts it, which ends its processes.
func (s *Service) Update(ctx context.Context, caller Caller, id string, update protocol.SpaceUpdate) (protocol.Space, error) {
	if err := update.Validate(); err != nil {
		return protocol.Space{}, err
	}
	if err := s.checkCeilings("limits", update.Limits); err != nil {
		return protocol.Space{}, err
	}
	if err := s.options.Policies.CheckCeiling(update.PolicyOverrides); err != nil {
		return protocol.Space{}, err
	}
	return s.change(ctx, caller, id, func(record *store.Space) error {
		if update.Name != nil {
			record.Name = *update.Name
		}
		if update.Description != nil {
			record.Description = *update.Description
		}
		record.Limits = overlay(record.Limits, update.Limits)
		record.PolicyOverrides = policy.Merge(record.PolicyOverrides, update.PolicyOverrides)
		record.Metadata = merge(record.Metadata, update.Metadata)
		return protocol.SpaceOptions{Metadata: record.Metadata}.Validate()
	})
}

func merge(metadata, changes map[string]any) map[string]any {
	merged := make(map[string]any, len(metadata)+len(changes))
	maps.Copy(merged, metadata)
	for key, value := range changes {
		if value == nil {
			delete(merged, key)
		} else {
			merged[key] = value
		}
	}
	return merged
}

// Extend moves a space's expiry later. A space that never expires stays so, and
// use moves a sliding expiry again once it is under a lifetime away.
func (s *Service) Extend(ctx context.Context, caller Caller, id string, duration time.Duration) (protocol.Space, error) {
	if duration <= 0 {
		return protocol.Space{}, protocol.Invalid("duration", "must be more than 0 seconds")
	}
	return s.change(ctx, caller, id, func(record *store.Space) error {
		if record.ExpiresAt == nil {
			return nil
		}
		from := *record.ExpiresAt
		if now := store.Now(); from.Before(now) { // a sliding expiry that has not been acted on yet
			from = now
		}
		record.ExpiresAt = new(from.Add(duration).Truncate(time.Microsecond))
		if time.Until(*record.ExpiresAt) > maxRemaining {
			return protocol.Invalid("duration", "would put the expiry over 100 years away; create the space with ttlSeconds 0 instead")
		}
		return nil
	})
}

// change lets edit alter a copy of a space's record, then puts the copy into force.
func (s *Service) change(ctx context.Context, caller Caller, id string, edit func(*store.Space) error) (protocol.Space, error) {
	if err := s.begin(); err != nil {
		return protocol.Space{}, err
	}
	defer s.work.Done()
	sp, err := s.usable(ctx, caller, id)
	if err != nil {
		return protocol.Space{}, err
	}
	sp.mu.Lock()
	defer sp.mu.Unlock()
	if err := context.Cause(sp.life); err != nil {
		return protocol.Space{}, err
	}
	before := *sp.record.Load()
	after := before
	if err := edit(&after); err != nil {
		return protocol.Space{}, err
	}
	rules, newRules := sp.policy(), !reflect.DeepEqual(before.PolicyOverrides, after.PolicyOverrides)
	if newRules {
		if rules, err = s.options.Policies.Resolve(after.Policy, after.PolicyOverrides); err != nil {
			return protocol.Space{}, err
		}
	}
	ctx = context.WithoutCancel(ctx)
	old, _ := sp.spec(before, sp.policy()) // it is unfit only if spec is too
	spec, unfit := sp.spec(after, rules)
	if unfit != nil && (newRules || after.Limits != before.Limits) {
		return protocol.Space{}, unfit
	}
	if spec != old {
		if err := sp.reshapeLocked(ctx, old, spec); err != nil {
			return protocol.Space{}, err
		}
	}
	if sp.kind == lasting {
		if err := s.store.UpdateSpace(ctx, after); err != nil {
			if spec != old && sp.reshapeLocked(ctx, spec, old) != nil {
				err = errors.Join(err, sp.dropLocked())
			}
			return protocol.Space{}, fmt.Errorf("record the change to %s: %w", id, err)
		}
	}
	after.Interruption = sp.record.Load().Interruption // a restart may have made one
	sp.record.Store(&after)
	if newRules {
		sp.setPolicy(rules)
		overrides, _ := json.Marshal(after.PolicyOverrides) // it was decoded from JSON
		sp.audit(protocol.AuditEntry{Kind: protocol.AuditPolicy, Outcome: protocol.OutcomeAllowed, Action: "update", Target: string(overrides), KeyID: caller.KeyID})
		sp.enforceNetworkLocked(ctx)
	}
	return sp.view(), nil
}
