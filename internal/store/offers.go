package store

import (
	"context"

	"github.com/agent-spaces/spaces/protocol"
)

// An Offer records which replica holds the connection of a program that offers a capability.
type Offer struct {
	KeyID, Name string
	// ID is new each time that the name is offered.
	ID        string
	ReplicaID string
}

// PutOffer records an offer in place of any with its key and name.
func (s *Store) PutOffer(ctx context.Context, offer Offer, capability protocol.Capability) error {
	return s.exec(ctx, "PutOffer", offer.KeyID, offer.Name, offer.ID, offer.ReplicaID, jsonText{capability})
}

// DeleteOffer removes an offer, if it is there.
func (s *Store) DeleteOffer(ctx context.Context, id string) error {
	return ignoreNotFound(s.exec(ctx, "DeleteOffer", id))
}

// Offers returns a key's offers.
func (s *Store) Offers(ctx context.Context, keyID string) ([]Offer, error) {
	return queryAll(ctx, s, func(r row) (offer Offer, err error) {
		err = r.Scan(&offer.KeyID, &offer.Name, &offer.ID, &offer.ReplicaID)
		return offer, err
	}, "OffersOfKey", keyID)
}

// KeysWithOffers returns the ids of the keys that have an offer.
func (s *Store) KeysWithOffers(ctx context.Context) ([]string, error) {
	return queryAll(ctx, s, scanText, "KeysWithOffers")
}

// OfferedCapability returns what PutOffer was given, or ErrNotFound.
func (s *Store) OfferedCapability(ctx context.Context, id string) (protocol.Capability, error) {
	return queryOne(ctx, s, scanJSON[protocol.Capability], "OfferedCapability", id)
}
