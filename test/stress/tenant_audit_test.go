package stress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// audit checks all that the tenant was promised. What it asked for in vain must be absent or usable.
func (n *tenant) audit(ctx context.Context) error {
	err := errors.Join(n.auditKeys(ctx), n.auditSnapshot(ctx))
	for _, id := range n.destroyed {
		if found, getErr := n.api.GetSpace(ctx, id); found.Status != protocol.SpaceDestroyed {
			err = errors.Join(err, fmt.Errorf("%s was destroyed, and reads %q", id, found.Status), getErr)
		}
	}
	for _, p := range n.spaces {
		if wrong := errors.Join(n.auditRecords(ctx, p), n.auditFiles(ctx, p)); wrong != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", p.id, wrong))
		}
	}
	for found, listErr := range n.api.ListSpaces(ctx, client.SpaceFilter{
		Metadata: map[string]string{"tenant": n.name},
	}) {
		if listErr != nil {
			return errors.Join(err, listErr)
		}
		if !slices.ContainsFunc(n.spaces, func(p *promised) bool { return p.id == found.ID }) {
			_, useErr := n.listFiles(ctx, found.ID)
			err = errors.Join(err, useErr, n.api.DestroySpace(ctx, found.ID))
		}
	}
	n.destroyed, n.keyed = nil, nil
	return err
}

// auditKeys repeats each request that had a key. auditFiles would see one that ran again.
func (n *tenant) auditKeys(ctx context.Context) error {
	for _, post := range n.keyed {
		first := post.runID
		run, err := n.post(ctx, post)
		if first != "" && run.ID != first {
			return errors.Join(fmt.Errorf("the key %s gave %s, and now %q", post.key, first, run.ID), err)
		}
		code := protocol.CodeOf(err)
		if err != nil && code != protocol.CodeConflict && code != protocol.CodeUnavailable {
			return fmt.Errorf("repeat %s: %w", post.key, err)
		}
	}
	return nil
}

func (n *tenant) auditSnapshot(ctx context.Context) error {
	held, options := n.snapshot, n.options()
	n.snapshot, options.Image = nil, n.name
	made, err := n.api.CreateSpace(ctx, options)
	if held == nil && protocol.CodeOf(err) == protocol.CodeImageNotFound {
		return nil
	}
	if err != nil {
		return fmt.Errorf("start from the snapshot: %w", err)
	}
	if held != nil {
		err = n.auditFiles(ctx, held.copyAs(made.ID))
	}
	return errors.Join(err, n.api.DestroySpace(ctx, made.ID), n.api.RemoveImage(ctx, n.name))
}

func (n *tenant) auditRecords(ctx context.Context, p *promised) error {
	found, err := n.api.GetSpace(ctx, p.id)
	if err != nil {
		return err
	}
	if revision, _ := strconv.Atoi(found.Description); revision < p.revision || found.ExpiresAt.Before(p.expiry) {
		return fmt.Errorf("it had revision %d and expiry %v, and reads %+v", p.revision, p.expiry, found)
	}
	statuses := map[string]protocol.RunStatus{}
	for run, err := range n.api.ListRuns(ctx, p.id, client.RunFilter{}) {
		if err != nil {
			return err
		}
		statuses[run.ID] = run.Status
	}
	for id, status := range p.runs {
		if statuses[id] != status {
			return fmt.Errorf("%s was %s, and reads %q", id, status, statuses[id])
		}
	}
	if p.waiting != nil && statuses[p.waiting.ID] != protocol.RunAwaitingApproval {
		return fmt.Errorf("%s was waiting, and reads %q", p.waiting.ID, statuses[p.waiting.ID])
	}
	return nil
}

// listFiles asks twice if need be, since the server may not have seen yet that the guest is dead.
func (n *tenant) listFiles(ctx context.Context, id string) ([]protocol.FileEntry, error) {
	entries, err := n.api.ListFiles(ctx, id, "/workspace", false)
	if protocol.CodeOf(err) == protocol.CodeUnavailable {
		return n.api.ListFiles(ctx, id, "/workspace", false)
	}
	return entries, err
}

func (n *tenant) auditFiles(ctx context.Context, p *promised) error {
	entries, err := n.listFiles(ctx, p.id)
	if err != nil {
		return err
	}
	latest, seen := 0, map[string]bool{}
	for _, entry := range entries {
		content, err := fileText(ctx, n.api, p.id, entry.Name)
		if err != nil {
			return err
		}
		if entry.Name == "log" {
			for _, mark := range strings.Fields(content) {
				if _, sent := p.marks[mark]; !sent || seen[mark] {
					return fmt.Errorf("run %q ran twice, or with no approval", mark)
				}
				seen[mark] = true
			}
			continue
		}
		version, _ := strconv.Atoi(content[:min(7, len(content))])
		if content != contentOf(version) {
			return fmt.Errorf("%s is half written, with %d bytes", entry.Name, len(content))
		}
		if entry.Name == "data" {
			latest = version
		}
	}
	for mark, must := range p.marks {
		if must && !seen[mark] {
			return fmt.Errorf("what run %s wrote is lost", mark)
		}
	}
	if latest < p.version {
		return fmt.Errorf("data was written as version %d, and reads %d", p.version, latest)
	}
	return nil
}

func fileText(ctx context.Context, api *client.Client, id, path string) (string, error) {
	file, err := api.ReadFile(ctx, id, path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(file)
	return string(content), err
}
