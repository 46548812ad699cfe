package native

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/wire"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/seccomp"
)

// templateIdleTimeout is how long a template outlasts its last sandbox and warm parent.
const templateIdleTimeout = 10 * time.Second

// A templateKey says which sandboxes share a template. A warm parent can reach
// every process in its template, so no two tenants share one.
type templateKey struct {
	tenant, skeleton, system string
	// noSetID keeps a parent that may make set-id files from the host's directories.
	noSetID bool
}

// A template is a process that holds the mounts of one image, and clones guests that inherit them.
type template struct {
	helper
	key templateKey
	ids nestedIDs
	// ready waits until the mounts are made.
	ready func() error
	// sources maps the host's paths that it shows to the files that were there then.
	sources map[string]os.FileInfo

	// These are under the lock of templates.
	users int
	idle  *time.Timer
}

// templates holds a backend's. The zero value has none.
type templates struct {
	mu sync.Mutex
	// current has those that new sandboxes may use, and all also those that were replaced.
	current map[templateKey]*template
	all     []*template
}

// acquireTemplate returns a template that may still be starting. The caller releases it.
func (b *backend) acquireTemplate(spec sandbox.Spec, l layers) (*template, error) {
	ts := &b.templates
	ts.mu.Lock()
	defer ts.mu.Unlock()
	key := templateKey{spec.Tenant, l.skeleton, l.system, writesToHost(spec)}
	t := ts.current[key]
	if t == nil || !t.usable() {
		var err error
		if t, err = b.startTemplate(key); err != nil {
			return nil, err
		}
		if ts.current == nil {
			ts.current = map[templateKey]*template{}
		}
		ts.current[key], ts.all = t, append(ts.all, t)
	}
	t.users++
	return t, nil
}

func (b *backend) startTemplate(key templateKey) (*template, error) {
	root, sources := b.root.shared(key.skeleton, key.system)
	t := &template{key: key, sources: map[string]os.FileInfo{}}
	for _, path := range sources {
		t.sources[path], _ = os.Stat(path) // the mount reports a missing one
	}
	filter, err := seccomp.Shared()
	if err != nil {
		return nil, err
	}
	// A parent can gain every capability over its guests. Unless the image is
	// the machine's own system, it must not take one over.
	program, untraceable := b.guest, b.parents != nil && key.system != ""
	if untraceable {
		if program, err = sealGuest(fmt.Sprint("/proc/self/fd/", b.guest.Fd()), 0o111); err != nil {
			return nil, err
		}
		defer program.Close()
		if err := program.Chown(b.ids.templateRoot()); err != nil {
			return nil, err
		}
	}
	t.ids = b.ids.nested(untraceable)
	if t.helper, err = b.startHelper(wire.TemplateArg, t.ids.outer, unix.CLONE_NEWPID); err != nil {
		return nil, err
	}
	sendErr := t.Send(wire.Template{
		Root: root, User: t.ids.ownUser, Group: t.ids.workloadGroup, Seccomp: filter,
		UIDMap: formatIDMap(t.ids.inner.uids), GIDMap: formatIDMap(t.ids.inner.gids),
	}, program)
	t.ready = sync.OnceValue(func() error {
		_, err := await(context.Background(), t.Channel)
		if err = cmp.Or(err, sendErr); err != nil {
			_ = t.process.Kill() // so that the next start makes another
			return fmt.Errorf("build the sandbox's template: %w", err)
		}
		return nil
	})
	return t, nil
}

// usable is false once the process has ended, or a directory that it shows has been replaced.
func (t *template) usable() bool {
	for path, then := range t.sources {
		if now, err := os.Stat(path); err != nil || !os.SameFile(now, then) {
			return false
		}
	}
	hungUp, _ := unix.Poll([]unix.PollFd{{Fd: int32(t.Fd())}}, 0)
	return hungUp <= 0
}

func (ts *templates) retain(t *template) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.users++
}

func (ts *templates) release(t *template) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t.users--; t.users > 0 {
		return
	}
	if t.idle == nil {
		t.idle = time.AfterFunc(templateIdleTimeout, func() { ts.stop(func(each *template) bool { return each == t && t.users == 0 }) })
	}
	t.idle.Reset(templateIdleTimeout)
}

// stop ends the templates that match, and with each all that it started.
func (ts *templates) stop(match func(*template) bool) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	ts.all = slices.DeleteFunc(ts.all, func(t *template) bool {
		if !match(t) {
			return false
		}
		if ts.current[t.key] == t {
			delete(ts.current, t.key)
		}
		t.stop()
		return true
	})
}

// clone asks for a process, and returns its channel at once. started then waits for it.
func (t *template) clone(order wire.Clone) (channel wire.Channel, started func(context.Context) (process, error), err error) {
	channel, theirs, err := wire.NewChannel()
	if err != nil {
		return channel, nil, err
	}
	defer theirs.Close()
	sendErr := t.Send(order, theirs)
	return channel, func(ctx context.Context) (process, error) {
		if err := cmp.Or(t.ready(), sendErr); err != nil {
			return process{}, err
		}
		files, err := await(ctx, channel)
		if err != nil {
			return process{}, err
		}
		return process{files[0]}, nil
	}, nil
}
