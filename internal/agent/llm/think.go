package llm

import "strings"

var thinkTags = []string{"think", "thinking", "thought", "reasoning"}

// A thinkFilter separates the think tags that open a reply from its text, however
// the stream cuts them up. Further on, a tag may be part of a program.
type thinkFilter struct {
	// held may yet turn out to be a tag.
	held string
	// closer ends the block that is open, if one is.
	closer string
	inText bool
}

func (f *thinkFilter) write(piece string, emit func(Delta)) {
	f.held += piece
	for !f.inText {
		if f.closer == "" {
			if !f.open() {
				break
			}
			continue
		}
		thought, rest, closed := strings.Cut(f.held, f.closer)
		if !closed {
			keep := len(thought)
			start := strings.LastIndexByte(thought, '<')
			if start >= 0 && strings.HasPrefix(f.closer, thought[start:]) {
				keep = start
			}
			emit(Delta{Reasoning: thought[:keep]})
			f.held = thought[keep:]
			return
		}
		emit(Delta{Reasoning: thought})
		f.held, f.closer = rest, ""
	}
	if f.inText {
		f.flush(emit)
	}
}

// open takes an opening tag from what is held, or finds that the text has begun, or waits for more.
func (f *thinkFilter) open() bool {
	f.held = strings.TrimLeft(f.held, " \t\r\n")
	undecided := false
	for _, name := range thinkTags {
		if rest, found := strings.CutPrefix(f.held, "<"+name+">"); found {
			f.held, f.closer = rest, "</"+name+">"
			return true
		}
		undecided = undecided || strings.HasPrefix("<"+name+">", f.held)
	}
	f.inText = !undecided
	return false
}

func (f *thinkFilter) flush(emit func(Delta)) {
	if f.closer != "" {
		emit(Delta{Reasoning: f.held})
	} else {
		emit(Delta{Text: f.held})
	}
	f.held = ""
}

// splitStrayThinking finds the reasoning that a stream cannot tell in time:
// that which only closes, because the prompt's template opened it, and that
// which opens on a later line. Tags in fences and in quotes are left alone.
func splitStrayThinking(whole string) (text, reasoning string) {
	const opener, closer = "<think>", "</think>"
	var fences fenceTracker
	offset := 0
	for line := range strings.Lines(whole) {
		start := offset
		offset += len(line)
		if fences.feed(line) != inProse {
			continue
		}
		if strings.HasPrefix(line, opener) {
			reasoning, text, _ = strings.Cut(whole[start+len(opener):], closer)
			return whole[:start] + text, reasoning
		}
		before, after, found := strings.Cut(line, closer)
		after = strings.TrimSpace(after)
		quoted := (strings.Count(before, `"`)-strings.Count(before, `\"`))%2 == 1
		if found && (after == "" || !quoted && (after[0] == '{' || strings.HasPrefix(after, "```"))) {
			return whole[start+len(before)+len(closer):], whole[:start+len(before)]
		}
	}
	return whole, ""
}
