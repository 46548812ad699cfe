package capability

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/store/replica"
	"github.com/agent-spaces/spaces/protocol"
)

// Among replicas, a program may be connected to one while a space that calls it
// is held by another. The database says which replica has each offer.

// PeerCallPath is where a replica takes a PeerCall.
const PeerCallPath = "/replica/calls"

// refreshInterval is how soon a program learns that its offer was replaced at another replica.
const refreshInterval = time.Second

// A PeerCall is a call that has been checked and approved, on its way to the replica that has the offer.
type PeerCall struct {
	KeyID, Name, OfferID string
	SpaceID, Tool        string
	Arguments            json.RawMessage
}

// A remoteOffer is one that another replica has.
type remoteOffer struct {
	store.Offer
	member *replica.Member
	tools  *Listing
}

func (o *remoteOffer) listing(context.Context) *Listing        { return o.tools }
func (o *remoteOffer) ready(context.Context) (*Listing, error) { return o.tools, nil }

func (o *remoteOffer) call(
	ctx context.Context, from Caller, tool string, arguments json.RawMessage,
) (result json.RawMessage, err error) {
	call := PeerCall{
		KeyID: o.KeyID, Name: o.Name, OfferID: o.ID, SpaceID: from.SpaceID, Tool: tool, Arguments: arguments,
	}
	err = o.member.Call(ctx, o.ReplicaID, PeerCallPath, call, &result)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return result, err
}

// CallForPeer carries out a call until ctx ends.
func (r *Registry) CallForPeer(ctx context.Context, call PeerCall) (json.RawMessage, error) {
	// A later offer of the name may have other tools, and other needs for approval.
	if o, ok := r.find(call.KeyID, call.Name).(*offer); ok && o.id == call.OfferID {
		return o.call(ctx, Caller{SpaceID: call.SpaceID}, call.Tool, call.Arguments)
	}
	return nil, notOffered(call.Name)
}

// Locate returns the id of the other replica that has a key's offer, or "".
func (r *Registry) Locate(ctx context.Context, keyID, name string) (string, error) {
	if _, here := r.find(keyID, name).(*offer); here { // an answer needs no database then
		return "", nil
	}
	err := r.refresh(ctx, keyID)
	if o, ok := r.find(keyID, name).(*remoteOffer); ok {
		return o.ReplicaID, nil
	}
	return "", err
}

// publish is add that also records the offer in the database, for the other replicas.
func (r *Registry) publish(ctx context.Context, keyID string, o *offer) error {
	if r.options.Member == nil {
		return r.add(keyID, o)
	}
	unlock, err := r.refreshing.Lock(ctx, keyID)
	if err != nil {
		return err
	}
	defer unlock()
	if err := r.refreshLocked(ctx, keyID); err != nil {
		return err
	}
	if err := r.add(keyID, o); err != nil {
		return err
	}
	record := store.Offer{KeyID: keyID, Name: o.tools.Name, ID: o.id, ReplicaID: r.options.Member.ID()}
	return r.options.Store.PutOffer(ctx, record, o.tools.Capability)
}

// refresh brings a key's offers into line with the database.
func (r *Registry) refresh(ctx context.Context, keyID string) error {
	if r.options.Member == nil {
		return nil
	}
	unlock, err := r.refreshing.Lock(ctx, keyID)
	if err != nil {
		return err
	}
	defer unlock()
	return r.refreshLocked(ctx, keyID)
}

func (r *Registry) refreshLocked(ctx context.Context, keyID string) error {
	records, err := r.options.Store.Offers(ctx, keyID)
	if err != nil {
		return err
	}
	r.mu.Lock()
	replaced, before := maps.Clone(r.offers[keyID]), r.remote[keyID]
	r.mu.Unlock()
	remote := map[string]*remoteOffer{}
	for _, record := range records {
		if own := replaced[record.Name]; own != nil && own.id == record.ID {
			delete(replaced, record.Name)
		} else if record.ReplicaID == r.options.Member.ID() { // its program has left
			err = r.options.Store.DeleteOffer(ctx, record.ID)
		} else if known := before[record.Name]; known != nil && known.ID == record.ID {
			remote[record.Name] = known
		} else {
			var described protocol.Capability
			described, err = r.options.Store.OfferedCapability(ctx, record.ID)
			if err == nil {
				remote[record.Name] = &remoteOffer{record, r.options.Member, newListing(described)}
			}
		}
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	// An evicted replica's offers are gone too, and their programs should offer them anew.
	if err := r.options.Member.CheckLease(); err != nil {
		return err
	}
	for _, o := range replaced {
		r.remove(keyID, o)
		if remote[o.tools.Name] != nil {
			o.cancel(ErrReplaced)
		} else {
			o.cancel(notOffered(o.tools.Name))
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remote[keyID] = remote
	if len(remote) == 0 {
		delete(r.remote, keyID)
	}
	if !maps.Equal(before, remote) {
		r.notifyChanged()
	}
	return nil
}

func (r *Registry) refreshAll(ctx context.Context) error {
	if r.options.Member == nil {
		return nil
	}
	keys, err := r.options.Store.KeysWithOffers(ctx)
	r.mu.Lock()
	keys = slices.AppendSeq(slices.AppendSeq(keys, maps.Keys(r.remote)), maps.Keys(r.offers))
	r.mu.Unlock()
	slices.Sort(keys)
	for _, keyID := range slices.Compact(keys) {
		if err == nil {
			err = r.refresh(ctx, keyID)
		}
	}
	return err
}

func (r *Registry) refreshLoop() {
	for {
		select {
		case <-r.ctx.Done():
			return
		case <-time.After(refreshInterval):
			_ = r.refreshAll(r.ctx) // each use refreshes too, and reports a failure
		}
	}
}
