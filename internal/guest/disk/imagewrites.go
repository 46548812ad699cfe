//go:build linux

package disk

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

// imageWalkInterval is recountInterval for the files outside the space's directories.
const imageWalkInterval = time.Minute

// imageWrites tracks what a workload has written into its image, outside the space's directories. Counting
// that means a walk of the whole image, so it waits until the filesystem has lost free space that nothing else
// accounts for.
type imageWrites struct {
	// device is the root filesystem's, and createdAt is when it became the space's.
	device    uint64
	createdAt time.Time
	// volume, unless zero, is the device of the space's directories.
	volume uint64

	// These are as of the last walk.
	bytes, inside, free int64
}

// NewImageWatch is NewWatch for a sandbox whose whole root filesystem can be
// written. Files that have not changed since born are the image's. With
// volume, the space's directories count although they are mounts.
func NewImageWatch(limit int64, born time.Time, volume bool, workload *proc.Spawner) (*Watch, error) {
	var root, home unix.Stat_t
	err := unix.Stat("/", &root)
	if err == nil && volume {
		err = unix.Stat(wire.Home, &home)
	}
	if err != nil {
		return nil, err
	}
	w := &Watch{
		limit: limit, workload: workload, dir: "/", image: &imageWrites{
			device: root.Dev, createdAt: born, volume: home.Dev,
		},
	}
	w.start()
	go func() {
		for pause := imageWalkInterval; ; {
			time.Sleep(pause)
			started := time.Now()
			if workload.Busy() {
				bytes := w.image.walk()
				pause = max(imageWalkInterval, 100*time.Since(started))
				w.mu.Lock()
				w.image.bytes, w.recountAt = bytes, time.Time{}
				w.mu.Unlock()
			}
		}
	}()
	return w, nil
}

// usage adds up all the space's files, given the filesystem's free space.
func (e *imageWrites) usage(limit, free int64) int64 {
	inside := usage(e.device, e.volume)
	if e.free == 0 {
		e.inside, e.free = inside, free
	}
	unexplained := max(0, (e.free-free)-(inside-e.inside))
	suspected := e.bytes + unexplained
	if suspected > fullThreshold && inside+suspected > limit-fullThreshold {
		e.bytes, e.inside, e.free = e.walk(), inside, free
	}
	return inside + e.bytes
}

func (e *imageWrites) walk() int64 {
	return measure(counter{device: e.device, since: e.createdAt}, func(count *counter) {
		for _, dir := range wire.WritableDirs {
			var stat unix.Stat_t
			if unix.Stat(dir, &stat) == nil && stat.Dev == e.device {
				count.skipped = append(count.skipped, stat.Ino)
			}
		}
		count.addTree(unix.AT_FDCWD, "/", 0)
	})
}
