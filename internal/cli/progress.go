package cli

import (
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

const (
	redrawInterval = 100 * time.Millisecond
	lineInterval   = 5 * time.Second
)

// A progressMeter shows a long job on stderr: a line for each step, and under it a bar
// on a terminal, or else a line now and then.
type progressMeter struct {
	app *app

	mu       sync.Mutex
	step     string
	lastLine time.Time
	bar      *progressbar.ProgressBar
}

// show is a sandbox.Progress.
func (m *progressMeter) show(step string, done, total int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if step != m.step {
		m.clearBar()
		m.step, m.lastLine = step, time.Now()
		m.app.note("%s", step)
	}
	file, ok := m.app.stderr.(*os.File)
	switch {
	case done == total:
		m.clearBar()
	case ok && term.IsTerminal(int(file.Fd())):
		m.draw(done, total)
	case time.Since(m.lastLine) < lineInterval:
	case total > 0:
		m.lastLine = time.Now()
		m.app.note("%s: %d%%", step, 100*done/total)
	default:
		m.lastLine = time.Now()
		m.app.note("%s: %s", step, formatSize(done))
	}
}

func (m *progressMeter) draw(done, total int64) {
	if total == 0 {
		total = -1 // a spinner
	}
	if m.bar == nil || m.bar.GetMax64() != total && total > 0 {
		m.clearBar()
		m.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(m.app.stderr), progressbar.OptionThrottle(redrawInterval),
			progressbar.OptionSetPredictTime(false),
			progressbar.OptionSetRenderBlankState(true),
			progressbar.OptionSetSpinnerChangeInterval(0), progressbar.OptionShowBytes(total < 0))
	}
	_ = m.bar.Set64(done) // a bar that cannot be drawn must not fail the job
}

func (m *progressMeter) clearBar() {
	if m.bar != nil {
		_ = m.bar.Clear()
		m.bar = nil
	}
}

// clear takes away the bar, so that something else can be printed.
func (m *progressMeter) clear() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.clearBar()
}
