package guestclient

import (
	"context"
	"errors"
	"slices"

	"github.com/agent-spaces/spaces/internal/wire"
)

// attributesPerCall keeps an answer within wire.MaxReply.
const attributesPerCall = 2048

// GetAttributes fills in each file's owner and mode.
func (f Files) GetAttributes(ctx context.Context, of []wire.Attributes) error {
	for batch := range slices.Chunk(of, attributesPerCall) {
		var found []wire.Attributes
		request := f.request(wire.GetAttributes, wire.File{Attributes: batch})
		if err := f.client.roundTrip(ctx, request, &found); err != nil {
			return err
		}
		if len(found) != len(batch) {
			return f.client.abandon(errors.New("it described another number of files than it was asked about"))
		}
		for i, each := range found {
			batch[i].UID, batch[i].GID, batch[i].Mode = each.UID, each.GID, each.Mode
		}
	}
	return nil
}

// SetAttributes sets each file's owner and mode. owner, unless empty, is a USER or USER:GROUP to own them all.
func (f Files) SetAttributes(ctx context.Context, of []wire.Attributes, owner string) error {
	for batch := range slices.Chunk(of, attributesPerCall) {
		request := f.request(wire.SetAttributes, wire.File{Attributes: batch, Owner: owner})
		if err := f.client.roundTrip(ctx, request, nil); err != nil {
			return err
		}
	}
	return nil
}
