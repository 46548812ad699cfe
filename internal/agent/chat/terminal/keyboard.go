package terminal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	ctrlC = 3
	// glance is how long a read waits before it looks at its context again.
	glance = 50 * time.Millisecond

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
)

// The editor holds one line, so these signs stand in it for a paste's line breaks and tabs.
var (
	toSigns   = strings.NewReplacer("\r", "␤", "\n", "␤", "\t", "␉")
	fromSigns = strings.NewReplacer("␤", "\n", "␉", "\t")
)

// A keyboard reads a terminal only while someone waits for a key, so that no
// reader is left over to take the keys of the next.
type keyboard struct {
	file *os.File
	// ahead was typed and not yet used. ready is the rest of a sign.
	ahead, ready []byte
	// recent holds the last keys, to find the marks around a paste.
	recent  []byte
	pasting bool
}

// fill adds what is typed within patience to ahead, and reports whether that is anything.
func (k *keyboard) fill(patience time.Duration) (bool, error) {
	// macOS cannot poll a terminal.
	var readable unix.FdSet
	descriptor, timeout := int(k.file.Fd()), unix.NsecToTimeval(patience.Nanoseconds())
	readable.Set(descriptor)
	count, err := unix.Select(descriptor+1, &readable, nil, nil, &timeout)
	switch {
	case errors.Is(err, unix.EINTR):
		return k.fill(patience)
	case err != nil || count == 0:
		return false, err
	}
	keys := make([]byte, 4096)
	n, err := k.file.Read(keys)
	k.ahead = append(k.ahead, keys[:n]...)
	return n > 0, err
}

// next returns one byte for the editor, which so holds none back when its line ends.
func (k *keyboard) next(ctx context.Context) (byte, error) {
	for len(k.ready) == 0 {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		if len(k.ahead) == 0 {
			if _, err := k.fill(glance); err != nil {
				return 0, io.EOF // the terminal is gone
			}
			continue
		}
		key := k.ahead[0]
		k.ahead, k.recent = k.ahead[1:], append(k.recent[max(0, len(k.recent)-len(pasteStart)):], key)
		k.pasting = bytes.HasSuffix(k.recent, []byte(pasteStart)) || k.pasting && !bytes.HasSuffix(k.recent, []byte(pasteEnd))
		switch {
		case bytes.HasSuffix(k.recent, []byte("\r\n")):
		case key == ctrlC:
			k.ahead, k.pasting = nil, false
			return 0, ErrInterrupted
		case k.pasting:
			k.ready = []byte(toSigns.Replace(string([]byte{key})))
		default:
			k.ready = []byte{key}
		}
	}
	key := k.ready[0]
	k.ready = k.ready[1:]
	return key, nil
}
