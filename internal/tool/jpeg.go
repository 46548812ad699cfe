package tool

import (
	"bytes"
	"encoding/binary"
	"image"
	"slices"
)

// scanJPEG reads what comes before a JPEG's frame. isBaseline says that this is only tables and metadata, and that
// the frame is sequential.
func scanJPEG(data []byte) (isBaseline bool, turn orientation) {
	const baseline, extended, huffman, quantization, restart, app0, comment = 0xc0, 0xc1, 0xc4, 0xdb, 0xdd, 0xe0, 0xfe
	if !bytes.HasPrefix(data, []byte{0xff, 0xd8}) {
		return false, 0
	}
	for at := 2; at+4 <= len(data) && data[at] == 0xff; at += 2 + int(binary.BigEndian.Uint16(data[at+2:])) {
		marker := data[at+1]
		if marker&0xf0 != app0 && !slices.Contains([]byte{huffman, quantization, restart, comment}, marker) {
			return marker == baseline || marker == extended, turn
		}
		if tiff, ok := bytes.CutPrefix(data[at+4:], []byte("Exif\x00\x00")); ok && marker == app0+1 && turn == 0 {
			turn = readOrientation(tiff)
		}
	}
	return false, turn
}

// An orientation is EXIF's: from 2 to 8 for a picture that is stored mirrored or turned, as a phone's often is.
type orientation uint16

// readOrientation looks in the first directory of a TIFF structure. It returns 1, upright, if that has none.
func readOrientation(tiff []byte) orientation {
	const tag, headerSize, entrySize, valueOffset = 0x112, 8, 12, 8
	if len(tiff) < headerSize {
		return 1
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := tiff[min(int64(order.Uint32(tiff[4:])), int64(len(tiff)-2)):]
	entries := directory[2:]
	for count := order.Uint16(directory); count > 0 && len(entries) >= entrySize; count-- {
		if value := order.Uint16(entries[valueOffset:]); order.Uint16(entries) == tag && value <= 8 {
			return orientation(value)
		}
		entries = entries[entrySize:]
	}
	return 1
}

// size returns a stored size as it is shown.
func (o orientation) size(stored image.Point) image.Point {
	if o >= 5 {
		return image.Pt(stored.Y, stored.X)
	}
	return stored
}

// apply returns a picture upright. Its bounds must begin at the origin.
func (o orientation) apply(stored *image.RGBA) *image.RGBA {
	if o <= 1 {
		return stored
	}
	from := stored.Rect.Size()
	upright := image.NewRGBA(image.Rectangle{Max: o.size(from)})
	for y := range from.Y {
		for x := range from.X {
			to := image.Pt(x, y)
			if o == 2 || o == 3 || o == 7 || o == 8 {
				to.X = from.X - 1 - x
			}
			if o == 3 || o == 4 || o == 6 || o == 7 {
				to.Y = from.Y - 1 - y
			}
			to = o.size(to)
			upright.SetRGBA(to.X, to.Y, stored.RGBAAt(x, y))
		}
	}
	return upright
}
