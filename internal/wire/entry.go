package wire

import (
	"encoding/binary"
	"errors"
	"io"
	"io/fs"
	"slices"
	"time"
)

const (
	// MaxPath bounds an Entry's Path and Target. It is PATH_MAX.
	MaxPath = 4096
	// MaxInline bounds an Entry's Content. Beside the bytes of a larger file, a call of its own costs little.
	MaxInline = 512 << 10
)

// An Entry is a file, a directory or a symbolic link of a tree, with a Path relative to its top.
//
// Entries follow one another in a call's data, regardless of frames. They are
// binary, since JSON would take longer than reading a small file does.
type Entry struct {
	FileInfo
	// Inline says that Content holds all Size bytes of a file.
	Inline  bool
	Content []byte
	// Unreadable marks the repeat of a directory whose content may not be listed.
	Unreadable bool
}

// The header holds the mode, size, seconds, nanoseconds, the lengths of the path and the target, and the flags.
const entryHeaderSize = 4 + 8 + 8 + 4 + 2 + 2 + 1

const (
	flagInline = 1 << iota
	flagUnreadable
)

// ErrBadEntry is an entry that is cut off or out of bounds.
var ErrBadEntry = errors.New("a malformed directory entry")

// Append adds the encoded entry to data.
func (e Entry) Append(data []byte) []byte {
	data = binary.BigEndian.AppendUint32(data, uint32(e.Mode))
	data = binary.BigEndian.AppendUint64(data, uint64(e.Size))
	data = binary.BigEndian.AppendUint64(data, uint64(e.ModTime.Unix()))
	data = binary.BigEndian.AppendUint32(data, uint32(e.ModTime.Nanosecond()))
	data = binary.BigEndian.AppendUint16(data, uint16(len(e.Path)))
	data = binary.BigEndian.AppendUint16(data, uint16(len(e.Target)))
	var flags byte
	if e.Inline {
		flags |= flagInline
	}
	if e.Unreadable {
		flags |= flagUnreadable
	}
	data = append(data, flags)
	data = append(data, e.Path...)
	data = append(data, e.Target...)
	return append(data, e.Content...)
}

// An EntryReader decodes entries.
type EntryReader struct {
	in  io.Reader
	buf []byte
}

// NewEntryReader reads from in, which should be buffered.
func NewEntryReader(in io.Reader) *EntryReader { return &EntryReader{in: in} }

// Next returns an entry, whose Content is valid until the next call. It fails
// with io.EOF after the last one, with ErrBadEntry, or with the reader's error.
func (r *EntryReader) Next() (Entry, error) {
	header, err := r.read(entryHeaderSize)
	if err != nil {
		return Entry{}, err
	}
	var e Entry
	e.Mode = fs.FileMode(binary.BigEndian.Uint32(header))
	e.Size = int64(binary.BigEndian.Uint64(header[4:]))
	seconds, nanoseconds := int64(binary.BigEndian.Uint64(header[12:])), int64(binary.BigEndian.Uint32(header[20:]))
	pathSize, targetSize := int(binary.BigEndian.Uint16(header[24:])), int(binary.BigEndian.Uint16(header[26:]))
	e.Inline, e.Unreadable = header[28]&flagInline != 0, header[28]&flagUnreadable != 0

	const year0, year10000 = -62167219200, 253402300800 // as in a FileInfo's JSON
	if seconds < year0 || seconds >= year10000 || nanoseconds >= int64(time.Second) ||
		pathSize > MaxPath || targetSize > MaxPath || e.Size < 0 || e.Inline && e.Size > MaxInline {
		return Entry{}, ErrBadEntry
	}
	e.ModTime = time.Unix(seconds, nanoseconds).UTC()
	size := pathSize + targetSize
	if e.Inline {
		size += int(e.Size)
	}
	body, err := r.read(size)
	if errors.Is(err, io.EOF) {
		err = ErrBadEntry
	}
	if err != nil {
		return Entry{}, err
	}
	e.Path = string(body[:pathSize])
	e.Target = string(body[pathSize:][:targetSize])
	e.Content = body[pathSize+targetSize:]
	return e, nil
}

func (r *EntryReader) read(size int) ([]byte, error) {
	r.buf = slices.Grow(r.buf[:0], size)[:size]
	_, err := io.ReadFull(r.in, r.buf)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrBadEntry
	}
	return r.buf, err
}
