//go:build linux

// Package trust has the programs of a space with secrets trust the host's certificate authority.
//
// The image's trust stores may be read-only, and a change to them would be in snapshots. So it writes copies
// with the authority added to wire.TrustDir, and points each client's variable there. Most such variables
// replace the client's roots, which is why the authority alone will not do.
//
// It copies certificates and never parses them, since the guest links no crypto.
package trust

import (
	"cmp"
	"fmt"
	"hash/fnv"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/disk"
	"github.com/agent-spaces/spaces/internal/guest/files"
	"github.com/agent-spaces/spaces/internal/wire"
)

// overridingVariables outrank one of wire's, and so need the authority too if they are set.
var overridingVariables = []string{"NPM_CONFIG_CAFILE", "npm_config_cafile", "NIX_SSL_CERT_FILE"}

// sharedVariables are read by clients whose own variable is unset. Once that is set, it must keep their roots.
var sharedVariables = []string{"SSL_CERT_FILE", "SSL_CERT_DIR", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"}

// Stores serve one sandbox. The zero value changes nothing. Its methods may run at once.
type Stores struct {
	given atomic.Pointer[wire.Trust]

	mu sync.Mutex
	// versions says, of each file written, what its sources were like.
	versions map[string]string
}

// Install answers a wire.InstallTrust call.
func (s *Stores) Install(given wire.Trust) (imageLacksRoots bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// Commands that start together each have a call made, and one with no roots may come last.
	if old := s.given.Load(); old != nil && given.Roots == "" {
		given.Roots = old.Roots
	}
	s.versions = map[string]string{}
	s.given.Store(&given)
	return given.Roots == "" && len(firstSource(wire.SystemRoots...)) == 0
}

// Prepare readies the environment of a program that user is to start in dir. It writes a store again once a
// source has changed, as after update-ca-certificates.
func (s *Stores) Prepare(env map[string]string, user *account.Account, dir string) {
	if s.given.Load() == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var planned map[string]file
	_ = user.Do(func() error { // so that a variable leads to nothing that its user may not read
		planned = plan{Trust: *s.given.Load(), env: env, dir: dir}.byVariable()
		return nil
	})
	ready := map[string]bool{}
	for variable, f := range planned {
		name := f.path()
		// A command must run even if /dev/shm is full, if only to empty it.
		ready[name] = ready[name] || s.write(f, user) == nil
		if ready[name] {
			env[variable] = f.prefix + name
		}
	}
}

// A file is one that a variable is to name.
type file struct {
	// kind ends its name, and prefix comes before that in the variable.
	kind, prefix string
	// variant is whatever else tells it from others with the same sources.
	variant string
	sources sources
	content func() string
}

// path depends on the sources' names alone, so that a running shell or kernel sees a later version.
func (f file) path() string {
	hash := fnv.New64a()
	fmt.Fprint(hash, f.variant)
	for _, each := range f.sources {
		fmt.Fprintf(hash, "%s\x00", each.path)
	}
	return fmt.Sprintf("%s/%016x-%s", wire.TrustDir, hash.Sum64(), f.kind)
}

// write does nothing if the file is up to date. No program sees it half written.
func (s *Stores) write(f file, user *account.Account) error {
	name, version := f.path(), fmt.Sprint(f.sources, user.Credential())
	if _, err := os.Lstat(name); err == nil && s.versions[name] == version {
		return nil
	}
	var content string
	_ = user.Do(func() error {
		content = f.content()
		return nil
	})
	target := wire.File{Path: name, Mode: 0o644, Overwrite: true}
	_, err := files.Write(target, strings.NewReader(content), disk.Bounded{})
	if err == nil {
		s.versions[name] = version
	}
	return err
}

// A plan works out the files for one program.
type plan struct {
	wire.Trust
	env map[string]string
	dir string
}

func (p plan) byVariable() map[string]file {
	common := firstSource(wire.SystemRoots...)
	var standIns string
	if len(common) == 0 {
		standIns = p.Roots
	}
	for _, variable := range sharedVariables {
		common = append(common, p.named(p.env[variable])...)
	}
	general, alone := p.bundle("roots.pem", common, standIns), p.bundle("ca.pem", nil, "")

	planned := map[string]file{wire.AuthorityVariable: alone}
	for _, variable := range wire.BundleVariables {
		planned[variable] = general
	}
	for _, variable := range wire.ExtraRootVariables {
		planned[variable] = alone
	}
	// Whoever names a bundle may mean to trust nothing else, so it gains only the authority.
	for _, variable := range slices.Concat(wire.BundleVariables, wire.ExtraRootVariables, overridingVariables) {
		if own := p.named(p.env[variable]); len(own) > 0 {
			planned[variable] = p.bundle("own.pem", own, "")
		}
	}
	if variable, store, ok := p.javaStore(general); ok {
		planned[variable] = store
	}
	// wget adds this file to the system's roots, and apt takes its file in their place.
	if rc, ok := p.settings("wgetrc", cmp.Or(p.env[wire.WgetVariable], "/etc/wgetrc"),
		"ca_certificate = "+planned["SSL_CERT_FILE"].path()); ok {
		planned[wire.WgetVariable] = rc
	}
	if conf, ok := p.settings("apt.conf", p.env[wire.AptVariable],
		`Acquire::https::CAInfo "`+general.path()+`";`); ok {
		planned[wire.AptVariable] = conf
	}
	return planned
}

// named returns the sources that exist, of a list as in PATH.
func (p plan) named(list string) (found sources) {
	for name := range strings.SplitSeq(list, ":") {
		if name != "" && !path.IsAbs(name) {
			name = path.Join(p.dir, name)
		}
		found = append(found, firstSource(name)...)
	}
	return found
}

func (p plan) bundle(kind string, from sources, standIns string) file {
	return file{kind: kind, sources: from, content: func() string {
		return strings.Join(append(from.certificates(standIns, p.Authority), ""), "\n")
	}}
}

// settings is a line followed by the file that it replaces, whose own settings still count. It returns false
// if that file is private, since it may hold a password.
func (p plan) settings(kind, replaced, line string) (_ file, ok bool) {
	own := p.named(replaced)
	return file{kind: kind, variant: line, sources: own, content: func() string {
		return line + "\n" + strings.Join(own.read(), "\n")
	}}, !slices.ContainsFunc(own, func(each source) bool { return each.private })
}
