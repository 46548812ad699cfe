package browser

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
)

const (
	// maxPage bounds the text of a page with all its frames, in bytes.
	maxPage = 1 << 20
	// frameMark begins a line that stands for a frame, and goes on with its element's number.
	frameMark = "\x00"
)

// A selection is the piece of a page's text that is wanted.
type selection struct {
	// part counts from 1. Without one, it is that which holds near, or else the first.
	part       int
	find, near string
}

// Read returns one part of the page's text or, with find, of the lines that hold that.
func (b Browser) Read(ctx context.Context, part int, find string) (Report, error) {
	a := &action{}
	return b.do(ctx, a, func(context.Context) (Report, error) { return a.read(selection{part: part, find: find}) })
}

// report waits for the page, and reads it.
func (a *action) report(ctx context.Context, near string) (Report, error) {
	if err := a.waitForPage(ctx); err != nil {
		return Report{}, err
	}
	return a.read(selection{near: near})
}

func (a *action) read(wanted selection) (report Report, err error) {
	const tries = 3 // a page may replace itself meanwhile
	for range tries {
		report, err = a.readOnce(wanted)
		if !isCommandError(err) || a.waitUntilIdle() != nil {
			break
		}
	}
	return report, a.tab.withCause(err)
}

func (a *action) readOnce(wanted selection) (Report, error) {
	frames, err := a.frames(a.tab.ctx)
	if err != nil {
		return Report{}, err
	}
	top, now := frames[0], a.events.state()
	if top.UnreachableURL != "" {
		a.events.noteFailedURL(top.UnreachableURL)
		if now.status >= http.StatusBadRequest {
			now.failure = "HTTP status " + strconv.FormatInt(now.status, 10)
		}
		return Report{}, fmt.Errorf("cannot load %s: %s", line(top.UnreachableURL),
			line(cmp.Or(now.failure, "navigate to it again for the reason")))
	}
	r := reader{action: a, frames: frames, room: maxPage}
	title, err := r.add(a.tab.ctx, top)
	if err != nil {
		return Report{}, err
	}
	heading := "URL: " + line(top.URL+top.URLFragment) + "\n"
	if title != "" {
		heading += "Title: " + line(title) + "\n"
	}
	if now.status >= http.StatusBadRequest {
		heading += fmt.Sprintf("HTTP status: %d\n", now.status)
	}
	if r.room <= 0 {
		a.events.note("the page goes on beyond the %d MiB of text that can be read", maxPage>>20)
	}
	text, err := wanted.from(r.lines, a.MaxText/2)
	return Report{Text: heading + "\n" + text}, err
}

// line makes a short line of what the browser says.
func line(text string) string { return termtext.Line(fmt.Sprintf("%.300s", text)) }

// A reader puts the text of a tab's frames together.
type reader struct {
	*action
	frames []*frame
	lines  []string
	room   int
	// entered counts the frames that were tried.
	entered int
}

func (r *reader) add(ctx context.Context, f *frame) (title string, _ error) {
	var content struct{ Title, Text string }
	if err := f.call(ctx, &content, readScript, f.tag(), r.room); err != nil {
		return "", err
	}
	for text := range strings.Lines(content.Text) {
		if r.room <= 0 {
			break
		}
		r.room -= len(text)
		text = strings.TrimSuffix(text[:len(text)+min(r.room, 0)], "\n")
		if digits, isFrame := strings.CutPrefix(text, frameMark); isFrame {
			number, _ := strconv.Atoi(digits) // no element has the number 0
			r.addChild(ctx, f, number)
		} else {
			r.lines = append(r.lines, strings.ToValidUTF8(text, ""))
		}
	}
	return content.Title, nil
}

func (r *reader) addChild(ctx context.Context, parent *frame, number int) {
	r.entered++
	if r.entered > maxFrames {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 3*responseTimeout)
	defer cancel()
	child := parent.child(ctx, r.frames, number)
	switch {
	case child == nil:
		r.lines = append(r.lines, "(a frame that has not loaded)")
	case child.UnreachableURL != "":
		r.events.noteFailedURL(child.UnreachableURL)
		r.lines = append(r.lines, "(a frame that cannot load "+line(child.UnreachableURL)+")")
	default:
		r.lines = append(r.lines, "(a frame begins)")
		if _, err := r.add(ctx, child); err != nil {
			r.lines = append(r.lines, "(it cannot be read)")
		}
		r.lines = append(r.lines, "(the frame ends)")
	}
}

// from returns the selection, in about size bytes at most.
func (s selection) from(lines []string, size int) (string, error) {
	if find := strings.ToLower(s.find); find != "" {
		lines = slices.DeleteFunc(lines, func(text string) bool {
			return !strings.Contains(strings.ToLower(text), find)
		})
		if len(lines) == 0 {
			return fmt.Sprintf("[no line holds %.80q]", s.find), nil
		}
	}
	parts := split(strings.Join(lines, "\n"), size)
	if s.part == 0 {
		s.part = 1 + max(0, slices.IndexFunc(parts, func(part string) bool { return strings.Contains(part, s.near) }))
	}
	switch {
	case s.part > len(parts):
		return "", fmt.Errorf("there is no part %d; the last is %d", s.part, len(parts))
	case len(parts) == 1:
		return cmp.Or(parts[0], "[the page shows no text]"), nil
	}
	return fmt.Sprintf("%s\n[part %d of %d; browser_read gives another part, or finds a text]",
		parts[s.part-1], s.part, len(parts)), nil
}

// split cuts text into parts, at a line's end where there is one, and else at a space.
func split(text string, size int) (parts []string) {
	for size = max(size, 2*utf8.UTFMax); len(text) > size; {
		end := strings.LastIndexByte(text[:size], '\n')
		if end < size/2 {
			end = strings.LastIndexByte(text[:size], ' ')
		}
		if end < size/2 {
			for end = size; !utf8.RuneStart(text[end]); {
				end--
			}
		}
		parts, text = append(parts, text[:end]), strings.TrimPrefix(text[end:], "\n")
	}
	return append(parts, text)
}
