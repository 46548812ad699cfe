//go:build linux

// Package warm keeps warm parents: Python interpreters that have started and imported the modules that
// programs keep beginning with, and that fork to run those programs. This is the host's side. The guest's is
// guest/warm, the parent's is in python/, and docs/warm-starts.md says what users see.
//
// A start takes five steps:
//
//  1. The guest sends the host a program's first imports, its own namespaces and one end of a socket.
//  2. The host picks the parent that has most of those imports, and passes on the descriptors with those of
//     the cgroups.
//  3. The parent enters the pid namespace and forks. The child enters the other namespaces, drops its
//     capabilities, and reads from the socket what to run.
//  4. The child checks that nothing in the space would have changed the parent's start-up, and the guest
//     checks the child's confinement.
//  5. The guest sends the standard streams, and the program runs. A failure before that means a cold start.
//
// A parent sees only the image, and is given nothing of a space's but descriptors. The reasons for the rest:
//
//   - The child is forked twice, so that it becomes the guest's own child, which is reaped and killed as any
//     command is, whatever becomes of the parent.
//   - A parent gets no caller's variables. They would be in every child's memory, and some make Python run
//     code.
//   - A separate process tries the imports first, since the audit hook that watches them cannot be removed.
//     Comparing the two runs also tells a seeded random generator from an unseeded one.
//   - The child, not Go, compares the space with the parent, since it has sys.modules and the space's files at
//     hand. By then it is confined, so a wrong answer harms only its own program.
//   - A child exits without Python's teardown, which takes longer than most programs, unless an object of its
//     own has a finalizer or a file is open.
package warm

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/internal/wire/pyimports"
)

const (
	maxParents, maxPerTenant = 16, 8
	// minUses is how often a list of imports is seen before it gets a parent.
	minUses = 2
	// maxStats bounds those that are counted.
	maxStats = 4096

	idleTimeout = 5 * time.Minute
	// evictAfter is how long a parent must be unused before it may be evicted, which prevents thrashing.
	evictAfter = 30 * time.Second
	// maxAge renews the hash seed and the address layout that a parent's children share.
	maxAge = 15 * time.Minute
	// retryAfter is the pause before a list of imports that could not be done ahead of time is tried again.
	retryAfter = 10 * time.Minute
)

// standard lists the modules that every parent has. They are common, and importing them has no effect.
var standard = []string{
	"__future__", "abc", "bisect", "collections", "collections.abc",
	"contextlib", "copy", "enum", "functools", "heapq", "io", "itertools",
	"json", "linecache", "math", "operator", "os", "os.path", "random", "re",
	"string", "struct", "sys", "time", "types", "typing", "warnings",
}

// A Site is where parents can start. Sandboxes share parents only if their sites are equal.
type Site interface {
	Tenant() string
	// Start returns the channel of a confined process. Even after an error, any stop must be called.
	Start(
		ctx context.Context, config wire.Parent, output, report *os.File,
	) (requests wire.Channel, stop func(), err error)
	// HostPath returns the host's path of a file of the image, and whether that can change.
	HostPath(path string) (string, bool)
}

// A Request is a guest's, which is hostile, with what the host knows of its sandbox.
type Request struct {
	wire.WarmRequest
	Site Site
	// Env holds no variable of a caller's. Fork may change it.
	Env map[string]string
	// Memory is the sandbox's limit.
	Memory int64
}

// An interpreter is all that a parent is started with, but for its imports.
type interpreter struct {
	site               Site
	python, flags, env string
}

type key struct {
	interpreter
	imports string
}

func (k interpreter) with(imports []string) key { return key{k, strings.Join(imports, " ")} }

// importStats tracks one list of imports: how often it was seen, and whether its parent may start.
type importStats struct {
	seen     int
	starting bool
	retryAt  time.Time
}

// A Pool holds the parents of a backend. Its methods may run at once.
type Pool struct {
	preload []string
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	parents map[key]*parent
	stats   map[key]*importStats
	// importing has, for each tenant, when its next parent with imports may start.
	importing   map[string]time.Time
	lastFailure string
}

// NewPool returns a pool in which the modules of preload get a parent as soon as their Python is used.
func NewPool(preload []string) *Pool {
	p := &Pool{
		preload: preload, parents: map[key]*parent{}, stats: map[key]*importStats{}, importing: map[string]time.Time{},
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Fork passes a guest's files to the parent that has most of the request's
// imports, if there is one, and never waits for one to start. The caller keeps its files.
func (p *Pool) Fork(request Request, files, cgroups []*os.File) {
	k, imports, ok := request.parse()
	if !ok || len(files) < len(wire.WarmNamespaces) || len(files) > len(wire.WarmNamespaces)+1 {
		return
	}
	chosen := p.choose(k, imports, request.Memory)
	if chosen != nil && (!chosen.upToDate() || !chosen.requestFork(files, cgroups)) {
		p.retire(chosen)
	}
}

func (r Request) parse() (k interpreter, imports []string, ok bool) {
	const maxPath, maxFlags = 1024, 8
	if !wire.IsPython(r.Python) || len(r.Python) > maxPath ||
		strings.Trim(r.Flags, wire.WarmFlags) != "" || len(r.Flags) > maxFlags {
		return k, nil, false
	}
	for _, name := range r.Imports {
		if len(imports) > pyimports.MaxNames || name != wire.KernelImports && !pyimports.Valid(name) {
			break
		}
		if module, _, _ := strings.Cut(name, ":"); !slices.Contains(standard, module) {
			imports = append(imports, name)
		}
	}
	// With these it equals that of most commands, which then need no change.
	r.Env["PWD"], r.Env["SHLVL"], r.Env["_"] = wire.Workspace, "0", r.Python
	delete(r.Env, "PYTHONPATH") // a child adds that, since it may lead into the space
	return interpreter{r.Site, r.Python, r.Flags, strings.Join(wire.Environ(r.Env), "\x00")}, imports, true
}

// choose also counts the longer lists that have no parent, and starts one for the longest that recurs.
func (p *Pool) choose(k interpreter, imports []string, memory int64) *parent {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.stats) > maxStats {
		maps.DeleteFunc(p.stats, func(_ key, l *importStats) bool { return !l.starting })
	}
	defer func() {
		for _, name := range p.preload {
			if p.parents[k.with([]string{name})] == nil {
				p.countUseLocked(k, []string{name})
			}
		}
	}()
	for count, awaited := len(imports), false; count >= 0; count-- {
		found := p.parents[k.with(imports[:count])]
		if (found == nil || time.Since(found.started) > maxAge) && (!awaited || count == 0) {
			awaited = p.countUseLocked(k, imports[:count])
		}
		// Its pages are not charged to the sandbox, so they must be few beside the limit.
		if found != nil && found.Memory <= memory/2 {
			found.lastUsed = time.Now()
			found.idle.Reset(idleTimeout)
			return found
		}
	}
	return nil
}

// countUseLocked counts a list of imports, and reports whether its parent is on the way.
func (p *Pool) countUseLocked(k interpreter, imports []string) bool {
	l := p.stats[k.with(imports)]
	if l == nil {
		l = new(importStats)
		p.stats[k.with(imports)] = l
	}
	l.seen++
	now, tenant := time.Now(), k.site.Tenant()
	wanted := l.seen >= minUses || len(imports) > 0 && slices.Contains(p.preload, imports[len(imports)-1])
	if l.starting || !wanted || now.Before(l.retryAt) ||
		len(imports) > 0 && now.Before(p.importing[tenant]) || !p.evictLocked(k.with(imports)) {
		return l.starting
	}
	l.starting = true
	if len(imports) > 0 {
		p.importing[tenant] = now.Add(startTimeout)
	}
	p.workers.Go(func() { p.start(k, imports, l) })
	return true
}

// evictLocked counts the parents that are starting too.
func (p *Pool) evictLocked(wanted key) bool {
	if p.ctx.Err() != nil || p.parents[wanted] != nil {
		return p.ctx.Err() == nil
	}
	all, own := slices.Collect(maps.Keys(p.parents)), 0
	for each, l := range p.stats {
		if l.starting {
			all = append(all, each)
		}
	}
	for _, each := range all {
		if each.site.Tenant() == wanted.site.Tenant() {
			own++
		}
	}
	if len(all) < maxParents && own < maxPerTenant {
		return true
	}
	var oldest *parent
	for each, candidate := range p.parents {
		frees := own < maxPerTenant || each.site.Tenant() == wanted.site.Tenant()
		if frees && time.Since(candidate.lastUsed) > evictAfter &&
			(oldest == nil || candidate.lastUsed.Before(oldest.lastUsed)) {
			oldest = candidate
		}
	}
	p.retireLocked(func(each *parent) bool { return each == oldest })
	return oldest != nil
}

func (p *Pool) start(k interpreter, imports []string, l *importStats) {
	began := time.Now()
	started, err := startParent(p.ctx, k, imports)
	p.mu.Lock()
	defer p.mu.Unlock()
	l.starting = false
	if err != nil || len(started.Imports) < len(imports) {
		l.retryAt = time.Now().Add(retryAfter)
	}
	if len(imports) > 0 {
		delete(p.importing, k.site.Tenant())
	} else if err != nil {
		p.lastFailure = fmt.Sprintf("%s cannot be a warm parent: %v", k.python, err)
	} else {
		p.lastFailure = ""
	}
	if err == nil {
		old := p.parents[k.with(started.Imports)]
		if old == nil || time.Since(old.started) > maxAge {
			p.retireLocked(func(each *parent) bool { return each == old })
			p.addLocked(k.with(started.Imports), started)
			return
		}
		p.workers.Go(started.stop)
	}
	if len(imports) > 0 { // so that starts which come to nothing take at most half of a CPU
		p.importing[k.site.Tenant()] = time.Now().Add(time.Since(began))
	}
}

func (p *Pool) addLocked(k key, added *parent) {
	p.parents[k], added.lastUsed = added, time.Now()
	added.idle = time.AfterFunc(idleTimeout, func() { p.retire(added) })
	go func() {
		_, _ = added.requests.Read(make([]byte, 1)) // a parent sends nothing, so this waits for its end
		p.retire(added)
	}()
	if p.ctx.Err() != nil {
		p.retireLocked(func(*parent) bool { return true })
	}
}

func (p *Pool) retire(old *parent) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.retireLocked(func(each *parent) bool { return each == old })
}

// retireLocked ends the parents that match. Their children go on.
func (p *Pool) retireLocked(match func(*parent) bool) {
	for k, each := range p.parents {
		if match(each) {
			delete(p.parents, k)
			each.idle.Stop()
			p.workers.Go(each.stop)
		}
	}
}

// LastFailure says why the last parent with no imports did not start, or is empty if it did.
func (p *Pool) LastFailure() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lastFailure
}

// Close ends every parent.
func (p *Pool) Close() {
	p.mu.Lock()
	p.cancel()
	p.retireLocked(func(*parent) bool { return true })
	p.mu.Unlock()
	p.workers.Wait()
}
