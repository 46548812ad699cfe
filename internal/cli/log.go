package cli

import (
	"io"
	"sync"
)

// maxBufferedLog bounds what is buffered, since a space can make an MCP server fail again and again.
const maxBufferedLog = 16 << 10

// A pausableLog is where a service in this process logs. Each write is one record.
type pausableLog struct {
	out io.Writer

	mu       sync.Mutex
	paused   bool
	buffered []byte
}

func (l *pausableLog) Write(record []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.paused {
		return l.out.Write(record)
	}
	if len(l.buffered) < maxBufferedLog {
		l.buffered = append(l.buffered, record...)
	}
	return len(record), nil
}

// pause buffers records until resume, so that none lands in a prompt or a shell's screen.
func (l *pausableLog) pause() (resume func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.paused = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		_, _ = l.out.Write(l.buffered) // there is nowhere else to report to
		l.paused, l.buffered = false, nil
	}
}
