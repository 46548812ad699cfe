//go:build linux

package hostimage

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A Writable is the host image as the lower layers of overlays. An overlay does not cross a mount point,
// so the root has one, and each bound directory another.
type Writable struct {
	// Skeleton is the root's layer. Its directory at a tree's Target also lies on that tree's Source,
	// where it covers what is hidden.
	Skeleton Skeleton
	// Trees have the outermost first.
	Trees []Bind
	// ReadOnly are the paths in a space that stay as a read-only space has them, the outermost first.
	ReadOnly []string
}

// WritableOptions say what the overlays' mounter can do.
type WritableOptions struct {
	// OpaqueXattr marks a directory that covers those below it.
	OpaqueXattr string
	// CanOverlay reports whether a directory of the host can be a layer.
	CanOverlay func(dir string, hasMounts bool) bool
	// OwnDirs adds the upper levels of other users' trees to the skeleton. Where the host's owners cannot be
	// mapped, an overlay cannot copy a directory up, and so could not add to it.
	OwnDirs bool
}

// ownDirLevels reach a package's directory in /usr/lib/python3, or in /usr/local/lib/python3.N.
const ownDirLevels = 3

// Writable plans the image for a space that may change it.
func (i *Image) Writable(options WritableOptions) (*Writable, error) {
	mounts, err := mountPoints()
	if err != nil {
		return nil, err
	}
	w := &Writable{Skeleton: maps.Clone(i.Skeleton)}
	// The host's own settings stay out, and without any su and runuser refuse even root.
	w.Skeleton.File("/etc/pam.d/other",
		"auth required pam_rootok.so\naccount required pam_permit.so\nsession required pam_permit.so\n")
	for _, bind := range i.Binds {
		var inside []string
		for _, point := range mounts {
			if point != bind.Source && within(point, bind.Source) {
				inside = append(inside, bind.Target+strings.TrimPrefix(point, bind.Source))
			}
		}
		switch {
		case i.Skeleton[bind.Target].kind != dirNode:
			w.ReadOnly = append(w.ReadOnly, bind.Target)
		case within(bind.Target, "/etc") && bind.Source == bind.Target:
			w.Skeleton.copyTree(bind.Target) // these are many and small, and each overlay adds to a start
		case options.CanOverlay(bind.Source, len(inside) > 0):
			w.Trees, w.ReadOnly = append(w.Trees, bind), append(w.ReadOnly, inside...)
			if options.OwnDirs && !ownedBySelf(bind.Source) {
				w.Skeleton.addDirs(bind.Source, bind.Target, ownDirLevels)
			}
		default:
			w.ReadOnly = append(w.ReadOnly, bind.Target)
		}
	}
	for _, hidden := range i.Hidden {
		w.hide(hidden, options.OpaqueXattr)
	}
	slices.SortFunc(w.Trees, func(a, b Bind) int { return cmp.Compare(a.Target, b.Target) })
	slices.Sort(w.ReadOnly)
	return w, nil
}

// hide covers a path in the skeleton. Unlike a mount, that lasts when the host replaces the file.
func (w *Writable) hide(hidden, opaqueXattr string) {
	maps.DeleteFunc(w.Skeleton, func(path string, _ node) bool { return within(path, hidden) })
	w.Trees = slices.DeleteFunc(w.Trees, func(tree Bind) bool { return within(tree.Target, hidden) })
	w.ReadOnly = slices.DeleteFunc(w.ReadOnly, func(path string) bool { return within(path, hidden) })
	if info, err := os.Stat(SourceOf(hidden)); err == nil && info.IsDir() {
		w.Skeleton.add(hidden, node{opaqueNode, opaqueXattr})
	} else {
		w.Skeleton.File(hidden, "")
	}
}

// copyTree adds what all users can read of a directory of the host.
func (s Skeleton) copyTree(dir string) {
	for _, entry := range publicEntries(dir) {
		path := filepath.Join(dir, entry.Name())
		if target, err := os.Readlink(path); err == nil {
			s.Link(path, target)
		} else if entry.IsDir() {
			s.Dir(path)
			s.copyTree(path)
		} else if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Mode()&0o004 != 0 {
			s.Copy(path, info)
		}
	}
}

// addDirs adds that many levels of the directories below source that all users can read.
func (s Skeleton) addDirs(source, target string, levels int) {
	if target == "/usr/local" { // a prefix, as its parent is
		levels = ownDirLevels + 1
	}
	if levels == 0 {
		return
	}
	for _, entry := range publicEntries(source) {
		if dir := filepath.Join(source, entry.Name()); entry.IsDir() && isPublic(dir) {
			s.Dir(filepath.Join(target, entry.Name()))
			s.addDirs(dir, filepath.Join(target, entry.Name()), levels-1)
		}
	}
}

func isPublic(dir string) bool {
	info, err := os.Stat(dir)
	return err == nil && info.Mode()&0o005 == 0o005
}

// publicEntries lists a directory if all users can.
func publicEntries(dir string) []fs.DirEntry {
	if !isPublic(dir) {
		return nil
	}
	entries, _ := os.ReadDir(dir) // what cannot be read is left out
	return entries
}

func ownedBySelf(path string) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && int(stat.Uid) == os.Geteuid() && int(stat.Gid) == os.Getegid()
}

func mountPoints() (points []string, err error) {
	table, err := os.ReadFile("/proc/self/mounts")
	for line := range strings.Lines(string(table)) {
		// Linux writes a blank or a backslash in octal.
		if fields := strings.Split(line, " "); len(fields) > 1 {
			points = append(points, octalEscapes.Replace(fields[1]))
		}
	}
	return points, err
}

var octalEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
