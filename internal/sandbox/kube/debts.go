package kube

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// A debt is a removal that must happen in the end.
type debt struct{ pay func(context.Context) error }

// insist carries out a removal now, or else fails and goes on trying in the background.
func (b *backend) insist(ctx context.Context, name string, removal func(context.Context) error) error {
	err := b.CheckHealthy()
	if err == nil {
		err = removal(context.WithoutCancel(ctx))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if delete(b.owed, name); err != nil {
		b.owed[name] = &debt{removal}
	}
	return err
}

// pay retries what is owed under a name. Once it has succeeded, no retry can hit a new object of that name.
func (b *backend) pay(ctx context.Context, name string) error {
	owed := func() *debt {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.owed[name]
	}
	if owed() == nil {
		return nil
	}
	b.retrying.Lock()
	defer b.retrying.Unlock()
	due := owed()
	if due == nil {
		return nil
	}
	err := due.pay(ctx)
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && b.owed[name] == due {
		delete(b.owed, name)
	}
	return err
}

func (b *backend) payAll(ctx context.Context) (err error) {
	b.mu.Lock()
	names := slices.Collect(maps.Keys(b.owed))
	b.mu.Unlock()
	for _, name := range names {
		err = cmp.Or(b.pay(ctx, name), err)
	}
	return err
}
