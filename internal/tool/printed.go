package tool

import (
	"sync"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

// printed renders the output of a command or a cell as it streams. An event keeps only the two ends of much
// output, and a warning among megabytes of a progress bar's frames is in neither.
type printed struct {
	limit int

	mu             sync.Mutex
	stdout, stderr *termtext.Screen
	// sizes counts each stream's bytes.
	sizes map[string]int
}

func newPrinted(maxText int) *printed {
	p := &printed{limit: max(noteBytes, maxText-noteBytes), sizes: map[string]int{}}
	p.clear()
	return p
}

func (p *printed) clear() {
	p.stdout, p.stderr = termtext.NewScreen(p.limit), termtext.NewScreen(p.limit)
}

// observing returns an observer that feeds p too.
func (p *printed) observing(next space.Observer) space.Observer {
	return space.Observer{Approve: next.Approve, Output: func(piece protocol.Output) {
		p.mu.Lock()
		p.sizes[piece.Stream] += len(piece.Data)
		switch {
		case piece.Display != nil && piece.Display.Action == protocol.DisplayClear:
			p.clear()
		case piece.Stream == "stderr":
			p.stderr.Write(piece.Data)
		default:
			p.stdout.Write(piece.Data)
		}
		p.mu.Unlock()
		if next.Output != nil {
			next.Output(piece)
		}
	}}
}

// overflowed reports whether there was more than an event keeps.
func (p *printed) overflowed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return max(p.sizes["stdout"], p.sizes["stderr"]) > protocol.MaxOutputBytes
}

// text returns both streams. Where they are too long together, each gets at least half of the room.
func (p *printed) text() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	stdout := p.stdout.Text(p.limit - len(p.stderr.Text(p.limit/2)))
	return joinLines(stdout, labelStderr(p.stderr.Text(p.limit-len(stdout))))
}

func labelStderr(text string) string {
	if text = joinLines(text); text == "" {
		return ""
	}
	return "[stderr]\n" + text
}
