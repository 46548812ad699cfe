//go:build linux

// Package hostimage plans the host image: the machine's system directories and
// the user's toolchains, read-only, around a generated /etc.
//
// It is made of binds. An overlay of / fails in a user namespace, and as root would expose the data directory.
package hostimage

import (
	"context"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/linux/passwd"
	"github.com/agent-spaces/spaces/internal/wire"
)

//go:embed etc.txt
var sharedEtc string

var systemDirs = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"}

// privateConfig lies inside the system directories, but may hold credentials.
var privateConfig = []string{"/usr/local/etc", "/usr/etc/npmrc"}

var systemPath = strings.Split(wire.SystemPath, ":")

// A Bind shows the host's Source at Target.
type Bind struct{ Source, Target string }

// An Image is the plan of a root filesystem.
type Image struct {
	// Skeleton holds the generated files, and a mount point for each bind.
	Skeleton Skeleton
	Binds    []Bind
	// Hidden are paths inside the binds that must be covered, as a space sees them.
	Hidden []string
	// Path is the search path for programs.
	Path []string
	// Toolchains maps the name of each toolchain that was found to its path in a space.
	Toolchains map[string]string
}

// Discover plans the image from this process's environment. Nothing under the
// private directories becomes visible, except a toolchain.
func Discover(ctx context.Context, private ...string) (*Image, error) {
	image := &Image{Skeleton: Skeleton{}, Toolchains: map[string]string{}}
	for _, dir := range systemDirs {
		image.share(dir)
	}
	// Other programs keep the user's data in these, which links may put anywhere. Toolchains lie in them too.
	personal := []string{os.Getenv("XDG_DATA_HOME")}
	if home, err := os.UserHomeDir(); err == nil {
		private, personal = append(private, home), append(personal, home+"/.local", home+"/.local/share")
	}
	private = resolveAll(private)
	if err := image.shareEtc(); err != nil {
		return nil, err
	}
	image.generateEtc()
	secret := image.addToolchains(ctx, slices.Concat(private, resolveAll(personal)))
	for _, path := range resolveAll(slices.Concat(privateConfig, private, secret)) {
		covered := slices.ContainsFunc(image.Hidden, func(dir string) bool { return within(sandboxPath(path), dir) })
		// A service's home may be a system directory itself, such as /usr/sbin.
		if image.shows(path) && !covered && !slices.Contains(systemDirs, path) && !slices.Contains(systemPath, path) {
			image.Hidden = append(image.Hidden, sandboxPath(path))
		}
	}
	return image, nil
}

// resolveAll returns the paths that exist, with their links resolved, in order.
func resolveAll(paths []string) (resolved []string) {
	for _, path := range paths {
		if path, err := filepath.EvalSymlinks(path); err == nil {
			resolved = append(resolved, path)
		}
	}
	slices.Sort(resolved)
	return resolved
}

// shareEtc shows what etc.txt lists. It reads /etc once, where filepath.Glob would for each pattern.
func (i *Image) shareEtc() error {
	entries, _ := os.ReadDir("/etc") // an /etc that cannot be listed has no matches
	for line := range strings.Lines(sharedEtc) {
		patterns, _, _ := strings.Cut(line, "#")
		for pattern := range strings.FieldsSeq(patterns) {
			if !strings.Contains(pattern, "*") {
				i.share("/etc/" + pattern)
				continue
			}
			for _, entry := range entries {
				matched, err := filepath.Match(pattern, entry.Name())
				if err != nil {
					return fmt.Errorf("pattern %q: %w", pattern, err)
				}
				if matched {
					i.share("/etc/" + entry.Name())
				}
			}
		}
	}
	return nil
}

// share shows a host path at its own place. A file is copied rather than
// bound, since each mount adds to the start of every sandbox.
func (i *Image) share(path string) {
	info, err := os.Lstat(path)
	switch {
	case err != nil:
	case info.IsDir():
		i.bind(path, path)
	case info.Mode().IsRegular():
		if info.Mode()&0o004 != 0 {
			i.Skeleton.Copy(path, info)
		}
	default:
		if target, err := os.Readlink(path); err == nil {
			i.Skeleton.Link(path, target)
		}
	}
}

func (i *Image) bind(source, target string) {
	info, err := os.Stat(source)
	if err != nil {
		return
	}
	if info.IsDir() {
		i.Skeleton.Dir(target)
	} else {
		i.Skeleton.File(target, "")
	}
	i.Binds = append(i.Binds, Bind{source, target})
}

// shows reports whether a bind covers the host's path.
func (i *Image) shows(path string) bool {
	return slices.ContainsFunc(i.Binds, func(bind Bind) bool { return within(path, bind.Source) })
}

func within(path, dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }

func (i *Image) generateEtc() {
	for name, content := range map[string]string{
		"passwd":        passwd.RootUser + passwd.AgentUser("x", "/bin/bash") + "nobody:x:65534:65534::/:/bin/false\n",
		"group":         passwd.RootGroup + passwd.AgentGroup() + "nogroup:x:65534:\n",
		"nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\nservices: files\nprotocols: files\n",
		"timezone":      "Etc/UTC\n",
	} {
		i.Skeleton.File("/etc/"+name, content)
	}
	i.Skeleton.Link("/etc/localtime", "/usr/share/zoneinfo/Etc/UTC")
	i.Skeleton.Dir("/run")
	i.Skeleton.AddHostFiles()
}

// AddHostFiles adds what a space has on any image: /etc/hostname, /etc/hosts, /etc/resolv.conf, /etc/mtab, and
// /var/tmp as a link to /tmp.
func (s Skeleton) AddHostFiles() {
	s.File("/etc/hostname", wire.Hostname+"\n")
	s.File("/etc/hosts", "127.0.0.1 localhost\n127.0.0.1 "+wire.Hostname+"\n::1 ip6-localhost\n")
	s.File("/etc/resolv.conf", "nameserver 127.0.0.1\noptions attempts:1\n")
	s.Link("/etc/mtab", "/proc/self/mounts")
	s.Link("/var/tmp", wire.Tmp)
}

// Env returns the environment of a space. None of it comes from the host's,
// but for the order of PATH.
func (i *Image) Env() map[string]string {
	return wire.Environment(map[string]string{"PATH": strings.Join(i.Path, ":")}, "/bin/bash")
}
