//go:build linux

package flatten

import (
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

const (
	// Beyond these, one syncfs is quicker than an fsync for each.
	maxSyncedFiles, maxSyncedDirs = 256, 4096
	// syncWorkers wait at once, so that they share journal commits and cache flushes.
	syncWorkers = 16
)

// A syncList holds the paths of what is not yet durable. Syncing just those
// does not wait for other programs' dirty data, as syncfs does. It happens after the workload has resumed.
type syncList struct {
	files, dirs []string
	// all is set if it takes a syncfs.
	all bool
}

func (l *syncList) addFile(path string) { l.add(&l.files, path, maxSyncedFiles) }

// addDir covers the directory's entries too, and so the hard links made in it.
func (l *syncList) addDir(path string) { l.add(&l.dirs, path, maxSyncedDirs) }

func (l *syncList) add(list *[]string, path string, limit int) {
	l.all = l.all || len(*list) == limit || len(path) >= unix.PathMax
	if !l.all {
		*list = append(*list, path)
	}
}

// sync makes it all durable. filesystem is any open directory there.
func (l *syncList) sync(filesystem int) error {
	if l.all {
		return unix.Syncfs(filesystem)
	}
	paths := append(l.files, l.dirs...)
	var next atomic.Int64
	var workers sync.WaitGroup
	failures := make([]error, min(syncWorkers, len(paths)))
	for worker := range failures {
		workers.Go(func() {
			for i := next.Add(1); i <= int64(len(paths)) && failures[worker] == nil; i = next.Add(1) {
				failures[worker] = fsync(paths[i-1])
			}
		})
	}
	workers.Wait()
	return errors.Join(failures...)
}

func fsync(path string) error {
	file, err := unix.Open(path, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return errors.Join(unix.Fsync(file), unix.Close(file))
}
