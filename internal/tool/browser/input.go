package browser

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/chromedp/cdproto/input"
)

// keyedCharacters is how many characters, at the end of a text, are typed key
// by key. That serves pages which listen for keys, and a long text stays quick.
const keyedCharacters = 8

var errStale = errors.New("that reference is not on the page now; browser_read gives the current ones")

// keyCodes are the keys that can be pressed by name.
var keyCodes = map[string]int64{
	"Enter": 13, "Tab": 9, "Escape": 27, "Backspace": 8, "Delete": 46,
	"Space": 32, "PageUp": 33, "PageDown": 34, "End": 35, "Home": 36,
	"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40,
}

// An element is what a reference stands for.
type element struct {
	*frame
	number int
}

// mark is how the text of a page shows the element.
func (e element) mark() string { return fmt.Sprintf("[%s%d ", e.tag(), e.number) }

// find also takes a reference with the bracket and the words that stand around it in a page's text.
func (a *action) find(reference string) (element, error) {
	bare, _, _ := strings.Cut(strings.Trim(strings.ToLower(reference), "[] "), " ")
	number, err := strconv.Atoi(bare[min(tagLength, len(bare)):])
	if err != nil || !unicode.IsLetter(rune(bare[0])) {
		return element{}, fmt.Errorf(
			"%.80q is not a reference; the page's text gives them in brackets, as abc12 in [abc12 link]", reference)
	}
	frames, err := a.frames(a.tab.ctx)
	if err != nil {
		return element{}, a.tab.withCause(err)
	}
	frames = slices.DeleteFunc(frames, func(f *frame) bool { return f.tag() != bare[:tagLength] })
	if len(frames) != 1 {
		return element{}, errStale
	}
	return element{frames[0], number}, nil
}

// prepare has the element's script make it ready for an action.
func (e element) prepare(ctx context.Context, into any, action string, arguments ...any) error {
	err := e.call(ctx, into, elementScript, append([]any{action, e.number}, arguments...)...)
	if isCommandError(err) || err != nil && err.Error() == "stale" {
		return errStale
	}
	return err
}

// Click presses the mouse on an element. answer is for a dialog that this opens:
// "cancel", a prompt's text or the path of a file. Without one, a dialog is accepted.
func (b Browser) Click(ctx context.Context, reference, answer string) (Report, error) {
	a := &action{events: newEventWatcher(answer, b.Absolute(answer))}
	return b.do(ctx, a, func(ctx context.Context) (Report, error) {
		target, err := a.find(reference)
		if err == nil {
			err = a.tab.withCause(target.click(a.tab.ctx))
		}
		if err != nil && !errors.Is(err, errClosed) {
			return Report{}, err
		}
		return a.report(ctx, target.mark())
	})
}

type point struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

func (e element) click(ctx context.Context) error {
	var at point
	if err := e.prepare(ctx, &at, "aim"); err != nil {
		return err
	}
	// Every frame above must let the click through. It goes to the top one of the element's process.
	for f, outer := e.frame, at; f.parent != nil; f = f.parent {
		owner, err := f.owner(ctx)
		if err == nil {
			err = f.parent.call(ctx, &outer, elementScript, "pass", owner, outer)
		}
		if err != nil {
			return err
		}
		if f.parent.id == e.id {
			at = outer
		}
	}
	for _, event := range []input.DispatchMouseEventParams{
		{Type: "mouseMoved"},
		{Type: "mousePressed", Button: "left", Buttons: 1, ClickCount: 1},
		{Type: "mouseReleased", Button: "left", ClickCount: 1},
	} {
		event.X, event.Y = at.X, at.Y
		if err := execute(ctx, e.session, input.DispatchMouseEvent, event); err != nil {
			return err
		}
	}
	return nil
}

// Type replaces the content of a field with text, or chooses that option, and
// then presses key if it is given. A key without a text leaves the content as
// it is. Without a reference, both go to whatever has the focus.
func (b Browser) Type(ctx context.Context, reference, text, key string) (Report, error) {
	names := slices.Sorted(maps.Keys(keyCodes))
	known := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, key) })
	switch {
	case known >= 0:
		key = names[known]
	case key != "":
		return Report{}, fmt.Errorf("there is no key %.40q; use one of %s", key, strings.Join(names, ", "))
	case reference == "" && text == "":
		return Report{}, errors.New("give a text or a key")
	}
	a := &action{}
	return b.do(ctx, a, func(ctx context.Context) (Report, error) {
		var near string
		if reference != "" {
			target, err := a.find(reference)
			if err != nil {
				return Report{}, err
			}
			near = target.mark()
			if key != "" && text == "" {
				err = target.prepare(a.tab.ctx, new(bool), "focus")
			} else {
				text, err = a.fill(target, text)
			}
			if err != nil {
				return Report{}, a.tab.withCause(err)
			}
		}
		if err := a.tab.withCause(a.tab.write(text, key)); err != nil && !errors.Is(err, errClosed) {
			return Report{}, err
		}
		return a.report(ctx, near)
	})
}

// fill empties a field, and returns what is left to type. That is nothing for one whose value is picked.
func (a *action) fill(target element, text string) (rest string, _ error) {
	var picked bool
	if err := target.prepare(a.tab.ctx, &picked, "fill", text); err != nil || picked {
		return "", err
	}
	if text == "" {
		return "", a.tab.write("", "Delete")
	}
	return text, nil
}

func (t *tab) write(text, key string) error {
	characters := []rune(text)
	keyed := len(characters)
	for keyed > max(0, len(characters)-keyedCharacters) && ' ' <= characters[keyed-1] && characters[keyed-1] <= '~' {
		keyed--
	}
	if keyed > 0 {
		err := execute(t.ctx, t.session, input.InsertText, input.InsertTextParams{Text: string(characters[:keyed])})
		if err != nil {
			return err
		}
	}
	var presses []input.DispatchKeyEventParams
	for _, character := range characters[keyed:] {
		press := input.DispatchKeyEventParams{Key: string(character), Text: string(character)}
		if unicode.IsLetter(character) || unicode.IsDigit(character) || character == ' ' {
			// A mark's code would be another key's.
			press.WindowsVirtualKeyCode = int64(unicode.ToUpper(character))
		}
		presses = append(presses, press)
	}
	if key != "" {
		press := input.DispatchKeyEventParams{Key: key, Code: key, WindowsVirtualKeyCode: keyCodes[key]}
		switch key {
		case "Enter":
			press.Text = "\r"
		case "Space":
			press.Key, press.Text = " ", " "
		}
		presses = append(presses, press)
	}
	for _, press := range presses {
		for _, press.Type = range []input.DispatchKeyEventType{"keyDown", "keyUp"} {
			if err := execute(t.ctx, t.session, input.DispatchKeyEvent, press); err != nil {
				return err
			}
		}
	}
	return nil
}
