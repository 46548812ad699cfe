//go:build linux

package loopdisk

import (
	"encoding/binary"
	"hash/crc32"
	"os"
)

// A cache file holds the image's size, each extent's offset, length and data,
// and a checksum. With that, a torn file is only a miss, so writing needs no lock or sync.

var order = binary.LittleEndian

func writeCache(path string, size int64, extents []extent) {
	content := order.AppendUint64(nil, uint64(size))
	for _, each := range extents {
		content = order.AppendUint64(content, uint64(each.offset))
		content = append(order.AppendUint64(content, uint64(len(each.data))), each.data...)
	}
	// The next process runs mkfs again.
	_ = os.WriteFile(path, order.AppendUint32(content, crc32.ChecksumIEEE(content)), 0o600)
}

func readCache(path string, size int64) (extents []extent) {
	content, _ := os.ReadFile(path)
	end := len(content) - crc32.Size
	if end < 8 || order.Uint32(content[end:]) != crc32.ChecksumIEEE(content[:end]) ||
		order.Uint64(content) != uint64(size) {
		return nil
	}
	for rest := content[8:end]; len(rest) > 0; {
		offset, length := order.Uint64(rest), order.Uint64(rest[8:])
		extents, rest = append(extents, extent{int64(offset), rest[16 : 16+length]}), rest[16+length:]
	}
	return extents
}
