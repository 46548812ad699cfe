package native

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/seccomp"
	"github.com/agent-spaces/spaces/internal/wire"
)

// templateIdleTimeout is how long a template outlasts its last sandbox and warm parent.
const templateIdleTimeout = 10 * time.Second

// A templateKey says which sandboxes share a template. setns needs a capability over the guests' namespaces
// and a pid namespace above theirs, so a warm parent can reach every process in its template. No two tenants
// share one.
type templateKey struct {
	tenant, skeleton string
	// system is the top layer of an OCI image or of a snapshot of one, and below is any other.
	system, below string
	// noSetID keeps a parent that may make set-id files from the host's directories.
	noSetID bool
	// exclusive templates serve one sandbox at a time, which has a root of its own. With sudo that can act as many
	// users, and Linux counts each apart, so only the template's allowance bounds their sum.
	exclusive bool
	// subordinate is as in identity.
	subordinate bool
}

// startsWarm reports whether a template may have warm parents. One would not see a sandbox's own root.
func (b *backend) startsWarm(key templateKey) bool {
	return b.parents != nil && !key.exclusive && !key.subordinate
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
	stale bool
	idle  *time.Timer
}

// templates holds a backend's. The zero value has none.
type templates struct {
	mu  sync.Mutex
	all []*template
}

// acquireTemplate returns a template that may still be starting. The caller releases it.
func (b *backend) acquireTemplate(spec sandbox.Spec, l layers) (*template, error) {
	ts := &b.templates
	ts.mu.Lock()
	defer ts.mu.Unlock()
	key := templateKey{tenant: spec.Tenant, skeleton: l.skeleton, system: l.image, noSetID: writesToHost(spec)}
	if l.system != "" {
		key.system, key.below = l.system, l.image
	}
	if len(l.roots) > 0 { // it needs little of a template, so the host image's serves on any image
		key = templateKey{tenant: spec.Tenant, skeleton: b.root.dir, exclusive: true}
	}
	key.subordinate = l.ids.subordinate
	i := slices.IndexFunc(ts.all, func(t *template) bool {
		return t.key == key && (!key.exclusive || t.users == 0) && b.hasCapacity(t) && t.usable()
	})
	if i < 0 {
		t, err := b.startTemplate(key, l.ids)
		if err != nil {
			return nil, err
		}
		i, ts.all = len(ts.all), append(ts.all, t)
	}
	ts.all[i].users++
	return ts.all[i], nil
}

func (b *backend) startTemplate(key templateKey, ids identity) (*template, error) {
	root, sources := b.root.templateMounts(key.skeleton, nonEmpty(key.system, key.below))
	t := &template{key: key, sources: map[string]os.FileInfo{}}
	filter, err := seccomp.AllowList()
	if err != nil {
		return nil, err
	}
	// A warm parent can gain every capability over its guests, and on an OCI image it runs that image's code.
	// So there guests run from an unreadable copy, owned by the template's root, which keeps ptrace out.
	program, untraceable := b.guest, b.startsWarm(key) && key.system != ""
	if untraceable {
		if program, err = sealGuest(wire.FDPath(b.guest), 0o111); err != nil {
			return nil, err
		}
		defer program.Close()
		if err := program.Chown(ids.templateRoot()); err != nil {
			return nil, err
		}
	}
	t.ids = ids.nested(untraceable)
	err = b.asNewOwner(func() (err error) {
		t.helper, err = b.startHelper(wire.TemplateArg, unix.CLONE_NEWPID)
		return err
	})
	if err == nil {
		err = t.mapIDs(t.ids.outer)
	}
	if err != nil {
		return nil, err
	}
	opened, sendErr := t.openSources(sources)
	defer wire.CloseFiles(opened...)
	if sendErr != nil {
		return nil, t.abort(sendErr)
	}
	sendErr = t.Send(wire.Template{
		Root: root, Sources: sources, User: t.ids.ownUser, Group: t.ids.workloadGroup, Seccomp: filter,
		UIDMap: formatIDMap(t.ids.inner.uids), GIDMap: formatIDMap(t.ids.inner.gids),
		Allowance: b.templateAllowance(), Processes: b.templateProcesses(),
	}, append([]*os.File{program}, opened...)...)
	t.ready = sync.OnceValue(func() error {
		supervised, err := await(context.Background(), t.Channel)
		err = cmp.Or(err, sendErr)
		if err != nil {
			_ = t.process.Kill() // so that the next start makes another
			return fmt.Errorf("build the sandbox's template: %w", err)
		}
		go b.supervise(t, supervised[0], supervised[1:])
		return nil
	})
	return t, nil
}

// openSources opens the host's paths in the template's mount namespace, with this process's rights.
func (t *template) openSources(paths []string) (opened []*os.File, err error) {
	root, err := os.OpenFile(fmt.Sprintf("/proc/%d/root", t.process.Pid), unix.O_PATH, 0)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT}
	for _, path := range paths {
		fd, err := unix.Openat2(int(root.Fd()), path, how)
		for errors.Is(err, unix.EAGAIN) { // something was renamed or mounted during a step up
			fd, err = unix.Openat2(int(root.Fd()), path, how)
		}
		if err != nil {
			return opened, &os.PathError{Op: "open", Path: path, Err: err}
		}
		opened = append(opened, os.NewFile(uintptr(fd), path))
		if t.sources[path], err = opened[len(opened)-1].Stat(); err != nil {
			return opened, err
		}
	}
	return opened, nil
}

// usable is false once the process has ended, or a directory that it shows has been replaced.
func (t *template) usable() bool {
	for path, then := range t.sources {
		if !t.stale {
			now, err := os.Stat(path)
			t.stale = err != nil || !os.SameFile(now, then)
		}
	}
	return !t.stale && !t.hangsUpWithin(0)
}

func (ts *templates) retain(t *template) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.users++
}

func (ts *templates) release(t *template) {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	t.users--
	if t.users > 0 {
		return
	}
	if t.idle == nil {
		t.idle = time.AfterFunc(templateIdleTimeout, func() {
			ts.stop(func(each *template) bool { return each == t && t.users == 0 })
		})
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
		t.stop()
		return true
	})
}

// openMemory has the template open the memory of a thread in it. Unlike an ordinary user, that has rights over
// the files in /proc of subordinate ids.
func (t *template) openMemory(thread int) (*os.File, error) {
	channel, theirs, err := wire.NewChannel()
	if err != nil {
		return nil, err
	}
	defer channel.Close()
	if err := errors.Join(t.Send(wire.Clone{MemoryOf: thread}, theirs), theirs.Close()); err != nil {
		return nil, err
	}
	files, err := await(context.Background(), channel)
	if err != nil {
		return nil, err
	}
	return files[0], nil
}

// clone asks for a process, and returns its channel at once. started then waits for it.
func (t *template) clone(
	order wire.Clone,
) (channel wire.Channel, started func(context.Context) (process, error), err error) {
	channel, theirs, err := wire.NewChannel()
	if err != nil {
		return channel, nil, err
	}
	defer theirs.Close()
	sendErr := t.Send(order, theirs)
	return channel, func(ctx context.Context) (process, error) {
		// A template that failed to start says why, which explains a failed send too.
		if err := t.ready(); err != nil {
			return process{}, err
		}
		if sendErr != nil {
			return process{}, sendErr
		}
		files, err := await(ctx, channel)
		if err != nil {
			return process{}, err
		}
		return process{files[0]}, nil
	}, nil
}
