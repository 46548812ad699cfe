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
	// pollInterval is how long a read waits before it looks at its context again.
	pollInterval = 50 * time.Millisecond

	pasteStart, pasteEnd = "\x1b[200~", "\x1b[201~"
)

// The editor holds one line, so these symbols stand for a paste's line breaks and tabs.
var (
	toSymbols   = strings.NewReplacer("\r", "␤", "\n", "␤", "\t", "␉")
	fromSymbols = strings.NewReplacer("␤", "\n", "␉", "\t")
)

// A keyboard reads a terminal only while someone waits for a key, so that no
// reader is left over to take the keys of the next.
type keyboard struct {
	file *os.File
	// typeahead was typed and not yet used. pending holds the remaining bytes of a symbol.
	typeahead, pending []byte
	// recent holds the last keys, to find the marks around a paste.
	recent  []byte
	pasting bool
}

// fill waits up to wait for keys, adds them to typeahead, and reports whether there were any.
func (k *keyboard) fill(wait time.Duration) (bool, error) {
	// macOS cannot poll a terminal.
	var readable unix.FdSet
	descriptor, timeout := int(k.file.Fd()), unix.NsecToTimeval(wait.Nanoseconds())
	readable.Set(descriptor)
	count, err := unix.Select(descriptor+1, &readable, nil, nil, &timeout)
	switch {
	case errors.Is(err, unix.EINTR):
		return k.fill(wait)
	case err != nil || count == 0:
		return false, err
	}
	keys := make([]byte, 4096)
	n, err := k.file.Read(keys)
	k.typeahead = append(k.typeahead, keys[:n]...)
	return n > 0, err
}

// next returns one byte at a time, so that the editor has buffered no later key when its line ends.
func (k *keyboard) next(ctx context.Context) (byte, error) {
	for len(k.pending) == 0 {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		if len(k.typeahead) == 0 {
			if _, err := k.fill(pollInterval); err != nil {
				return 0, io.EOF // the terminal is gone
			}
			continue
		}
		key := k.typeahead[0]
		k.typeahead, k.recent = k.typeahead[1:], append(k.recent[max(0, len(k.recent)-len(pasteStart)):], key)
		k.pasting = bytes.HasSuffix(k.recent, []byte(pasteStart)) ||
			k.pasting && !bytes.HasSuffix(k.recent, []byte(pasteEnd))
		switch {
		case bytes.HasSuffix(k.recent, []byte("\r\n")):
		case key == ctrlC:
			k.typeahead, k.pasting = nil, false
			return 0, ErrInterrupted
		case k.pasting:
			k.pending = []byte(toSymbols.Replace(string([]byte{key})))
		default:
			k.pending = []byte{key}
		}
	}
	key := k.pending[0]
	k.pending = k.pending[1:]
	return key, nil
}
