package space

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// Update changes what the update gives, all or nothing. A change that a
// running sandbox cannot take restarts it, which ends its processes.
func (h Space) Update(ctx context.Context, update protocol.SpaceUpdate) (protocol.Space, error) {
	if err := update.Validate(); err != nil {
		return protocol.Space{}, err
	}
	if err := h.service.rules.checkCeilings("limits", update.Limits); err != nil {
		return protocol.Space{}, err
	}
	if err := h.service.rules.Policies.CheckCeiling(update.PolicyOverrides); err != nil {
		return protocol.Space{}, err
	}
	done, err := h.admit()
	if err != nil {
		return protocol.Space{}, err
	}
	defer done()
	if _, err := h.enter(ctx, updating); err != nil {
		return protocol.Space{}, err
	}
	defer h.settle()
	if err := h.update(context.WithoutCancel(ctx), update); err != nil {
		return protocol.Space{}, err
	}
	return h.Info(), nil
}

// update changes the sandbox first, and changes it back if the record cannot follow.
func (h Space) update(ctx context.Context, update protocol.SpaceUpdate) (err error) {
	before := h.settings.Load()
	after := *before
	apply(update, &after.record)
	if err := (protocol.SpaceOptions{Metadata: after.record.Metadata}).Validate(); err != nil {
		return err
	}
	newPolicy := !reflect.DeepEqual(before.record.PolicyOverrides, after.record.PolicyOverrides)
	if newPolicy {
		after.policy, err = h.service.rules.resolve(after.record.Policy, after.record.PolicyOverrides)
		if err != nil {
			return err
		}
		after.policy = policyFor(after.record.Login, after.policy)
	}
	oldSpec, _ := h.spec(before) // it fails only if the new one does
	newSpec, err := h.spec(&after)
	if err != nil && (newPolicy || after.record.Limits != before.record.Limits) {
		return err
	}
	if err := h.applySpec(ctx, oldSpec, newSpec); err != nil {
		return err
	}
	err = h.editRecord(func(next *settings) error {
		apply(update, &next.record) // anew, since the expiry or the interruption may have changed meanwhile
		next.policy = after.policy
		return h.saveRecord(ctx, next.record)
	})
	if err != nil {
		if h.applySpec(ctx, newSpec, oldSpec) != nil {
			err = errors.Join(err, h.stopKeepingFiles())
		}
		return err
	}
	if newPolicy {
		overrides, _ := json.Marshal(after.record.PolicyOverrides) // it was decoded from JSON
		h.audit(protocol.AuditEntry{
			Kind: protocol.AuditPolicy, Outcome: protocol.OutcomeAllowed,
			Action: "update", Target: string(overrides), KeyID: h.caller.KeyID,
		})
		h.enforceNetwork(ctx)
	}
	return nil
}

func apply(update protocol.SpaceUpdate, record *store.Space) {
	if update.Name != nil {
		record.Name = *update.Name
	}
	if update.Description != nil {
		record.Description = *update.Description
	}
	record.Limits = overlay(record.Limits, update.Limits)
	record.PolicyOverrides = policy.Merge(record.PolicyOverrides, update.PolicyOverrides)
	record.Metadata = merge(record.Metadata, update.Metadata)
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

func (sp *space) saveRecord(ctx context.Context, record store.Space) error {
	if err := sp.recordHistory.UpdateSpace(ctx, record); err != nil {
		return fmt.Errorf("record the change to %s: %w", sp.id, err)
	}
	return nil
}

// applySpec, within a change, puts a new spec into force, or leaves the old one.
func (sp *space) applySpec(ctx context.Context, old, spec sandbox.Spec) error {
	if spec == old {
		return nil
	}
	if sp.inCluster() { // a sandbox with no connection may be running, and have the only files
		err := sp.wake(ctx)
		if err != nil && (sp.service.traits.Ephemeral || sp.life.Err() != nil || sp.service.checkHealthy() != nil) {
			return err
		}
	}
	if sandbox.Connected(sp.box) {
		err := sandbox.ErrNeedsRestart
		old.Limits = spec.Limits
		if old == spec {
			err = sp.box.SetLimits(ctx, spec.Limits)
		}
		if !errors.Is(err, sandbox.ErrNeedsRestart) {
			return sp.explain(err)
		}
		if err := sp.checkCanRestart(); err != nil {
			return err
		}
	}
	if err := sp.recordLostInstalls(ctx); err != nil {
		return err
	}
	// If this fails, the next use starts the sandbox as it is recorded.
	return sp.restart(ctx, spec)
}

func (sp *space) checkCanRestart() error {
	if !sp.kind.recorded {
		return protocol.Errorf(protocol.CodeConflict,
			"this change needs a restart, which would lose the temporary files of space %s; make a new space with it",
			sp.id)
	}
	if err := sp.checkCanStop("a change that needs a restart"); err != nil {
		return err
	}
	if sp.busy.Load() > 0 {
		return protocol.Errorf(protocol.CodeConflict,
			"this change needs a restart of space %s, which has a run in progress; wait for it or cancel it", sp.id)
	}
	return nil
}
