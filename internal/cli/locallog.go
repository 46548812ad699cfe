package cli

import (
	"io"
	"sync"
)

// maxHeldLog bounds what is kept back, since a space can make an MCP server fail again and again.
const maxHeldLog = 16 << 10

// A localLog is where a service in this process logs. Each write is one record.
type localLog struct {
	out io.Writer

	mu      sync.Mutex
	holding bool
	held    []byte
}

func (l *localLog) Write(record []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.holding {
		return l.out.Write(record)
	}
	if len(l.held) < maxHeldLog {
		l.held = append(l.held, record...)
	}
	return len(record), nil
}

// hold keeps records back until release, so that none lands in a prompt or a shell's screen.
func (l *localLog) hold() (release func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.holding = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		_, _ = l.out.Write(l.held) // there is nowhere else to report to
		l.holding, l.held = false, nil
	}
}
