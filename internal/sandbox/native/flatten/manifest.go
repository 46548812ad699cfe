//go:build linux

package flatten

import (
	"bytes"
	"encoding/binary"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// manifestVersion changes with the encoding. A manifest of another is ignored.
const manifestVersion = "1"

// The manifest of a shared tree has two records whose keys have these in place of a parent.
const (
	// listingRecord has the tree's listing for a name, and all that it counted towards the limit.
	listingRecord = -1
	// sharedRecord has the size of what came from lower layers.
	sharedRecord = -2
)

// A manifest lists what a snapshot took from an upper directory, so that the
// next one can link to the copies of files that have not changed.
//
// Each record is a key and a number. A directory's key is its parent's number
// and its name, and its own number is unique in the manifest. A file's key also
// has its stamp, and its number is what it counted towards the disk limit.
type manifest struct {
	// previous is nil if there is no baseline.
	previous map[string]int64
	next     []byte
	dirs     int64
}

func newManifest(epoch string) *manifest {
	return &manifest{next: []byte(manifestVersion + strconv.Quote(epoch))}
}

// load reads the baseline's records, before any is added. If it cannot, all is copied.
func (m *manifest) load(path string) {
	content, _ := os.ReadFile(path)
	records, ok := bytes.CutPrefix(content, m.next)
	if !ok {
		return
	}
	previous := map[string]int64{}
	const fixed = 4 + 8
	for len(records) > 0 {
		if len(records) < fixed {
			return
		}
		end := fixed + int(binary.LittleEndian.Uint32(records))
		if len(records) < end {
			return
		}
		previous[string(records[fixed:end])] = int64(binary.LittleEndian.Uint64(records[4:]))
		records = records[end:]
	}
	m.previous = previous
}

func (m *manifest) add(key []byte, number int64) {
	m.next = binary.LittleEndian.AppendUint32(m.next, uint32(len(key)))
	m.next = binary.LittleEndian.AppendUint64(m.next, uint64(number))
	m.next = append(m.next, key...)
}

// recordKey takes a nil stat for a directory.
func recordKey(parent int64, name string, stat *unix.Stat_t) []byte {
	key := append(append(binary.AppendVarint(make([]byte, 0, 96), parent), name...), '/')
	if stat == nil {
		return key
	}
	return appendStamp(key, stat)
}

// A target is a directory that is being written.
type target struct {
	dir  int
	path string
	// baseline is the same directory in the baseline, or nil.
	baseline *os.File
	// number and baselineNumber stand for it in the two manifests.
	number, baselineNumber int64
}

// enter records child as a directory in parent, and opens it in the baseline if it is there.
func (m *manifest) enter(parent target, name string, child *target) {
	m.dirs++
	child.number = m.dirs
	m.add(recordKey(parent.number, name, nil), child.number)
	number, ok := m.previous[string(recordKey(parent.baselineNumber, name, nil))]
	if ok && parent.baseline != nil {
		child.baselineNumber = number
		if parent.number == 0 {
			name += "/" // the top of a shared tree is a link, and this follows it
		}
		child.baseline, _ = openDir(fd(parent.baseline), name) // the baseline may be freed at any time
	}
}

// record notes that a file's copy holds what stat describes.
func (m *manifest) record(in target, name string, stat *unix.Stat_t, charged int64) {
	m.add(recordKey(in.number, name, stat), charged)
}

// link links to the baseline's copy of a file, if that is still a true one.
// Alone among the methods, it may run beside others.
func (m *manifest) link(in target, name string, stat *unix.Stat_t) (charged int64, ok bool) {
	if in.baseline == nil {
		return 0, false
	}
	charged, ok = m.previous[string(recordKey(in.baselineNumber, name, stat))]
	return charged, ok && unix.Linkat(fd(in.baseline), name, in.dir, name, 0) == nil
}
