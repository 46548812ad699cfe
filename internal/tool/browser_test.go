package tool_test

import (
	"bytes"
	"image/png"
	"os"
	"regexp"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/agent-spaces/spaces/internal/host/desktop"
)

func TestTheBrowser(t *testing.T) {
	runner := newBrowserRunner(t)
	for _, c := range []struct {
		name string
		test func(*surfer)
	}{
		{"StartsOnlyWhenUsed", startsOnlyWhenUsed},
		{"ReadsWhatAPersonWouldSee", readsWhatAPersonWouldSee},
		{"FillsInAForm", fillsInAForm},
		{"KeepsCallsAtOnceApart", keepsCallsAtOnceApart},
		{"AnswersDialogs", answersDialogs},
		{"ClicksOnlyWhatWasMeant", clicksOnlyWhatWasMeant},
		{"FollowsTabs", followsTabs},
		{"WorksInFrames", worksInFrames},
		{"GivesALongPageInParts", givesALongPageInParts},
		{"NamesTheHostsThatThePolicyRefuses", namesRefusedHosts},
		{"SaysWhyAPageDoesNotLoad", saysWhyAPageDoesNotLoad},
		{"FreesAPageThatIsHeldUp", freesAPageThatIsHeldUp},
		{"PicturesFiveTallPages", picturesFiveTallPages},
		{"OutlivesItsProcesses", outlivesItsProcesses},
	} {
		t.Run(c.name, func(t *testing.T) { c.test(&surfer{T: t, runner: runner}) })
	}
}

func startsOnlyWhenUsed(s *surfer) {
	has, err := s.runner.HasBrowser(s.Context())
	s.use("browser_navigate", "url", "javascript:alert(1)").fails("http://, https:// or file://")
	ports, _ := s.runner.Space.Ports(s.Context())
	if !has || err != nil || slices.Contains(ports, desktop.DevToolsPort) {
		s.Fatalf("has a browser: %t, %v; listens on %v", has, err, ports)
	}
	s.use("browser_read").shows("about:blank", "has been started")
}

func readsWhatAPersonWouldSee(s *surfer) {
	const want = `URL: file:///workspace/text.html
Title: Shop 表

## Fruit
Some bold text,
and [REF link: a link].
- one
- [REF link: (image: Cart)]
Name | Price
Fig | 3
if x:
    y
[REF button: More]
[REF button disabled: × Close]
[REF button: In slotted shadow]`
	first := s.use("browser_navigate", "url", "text.html").Text
	if diff := cmp.Diff(want, regexp.MustCompile(`\[[a-z]{3}\d+`).ReplaceAllString(first, "[REF")); diff != "" {
		s.Error(diff)
	}
	s.use("browser_read").shows(first)
	s.click("More").shows("expanded: More]\nfolded")
	s.click("shadow").shows("shadow pressed")
	s.click("Close").fails("disabled")
}

func fillsInAForm(s *surfer) {
	s.use("browser_navigate", "url", "localhost:8000/form.html").shows(`textbox: Search = "old"]`,
		`size = "Small" (options: Small | Large)]`)
	s.fill("Search", "").shows(`Search = ""`)
	s.fill("Search", "日本 and a-b.c").shows(`Search = "日本 and a-b.c"`, "key c")
	s.fill("password", "secret").shows(`"******"`)
	s.click("select").fails("browser_type")
	s.fill("select", "Huge").fails("Small | Large")
	s.fill("select", "large").shows("chose l")
	s.click("Gift").shows("checkbox checked: Gift")
	s.fill("date", "tomorrow").fails("like 2026-12-31")
	s.fill("date", "2030-01-02").shows(`"2030-01-02"`)
	s.fill("note", "a\nb").shows(`"a\nb"`)
	s.fill("draft", "final").shows("textbox: final]")
	s.fill("Send", "x").fails("not a field")
	s.click("Upload").shows("asked for a file")
	s.click("Upload", "answer", "note.txt").shows(`Upload = "note.txt"`)
	s.use("browser_read").shows("from the file")
	s.fill("Search", "", "key", "F13").fails("use one of")
	s.fill("Search", "", "key", "enter").shows(
		"text.html?q=%E6%97%A5%E6%9C%AC+and+a-b.c&word=secret&size=l&gift=on&day=2030-01-02&note=a%0D%0Ab", "## Fruit")
}

func keepsCallsAtOnceApart(s *surfer) {
	s.open("form.html")
	var calls sync.WaitGroup
	for _, field := range []string{"Search", "note"} {
		other := *s
		calls.Go(func() { other.fill(field, "in "+field) })
	}
	calls.Wait()
	s.use("browser_read").shows(`Search = "in Search"`, `note = "in note"`)
}

func answersDialogs(s *surfer) {
	s.open("actions.html")
	s.click("Alert").shows(`an alert: "Saved"`, "alerted")
	s.click("Confirm").shows(`"Sure?", which was accepted`, "confirmed true")
	s.click("Confirm", "answer", "cancel").shows("was cancelled", "confirmed false")
	s.click("Prompt", "answer", "Ada").shows("named Ada")
	s.click("Guard")
	s.click("Next", "answer", "cancel").shows("Title: Actions", "was cancelled")
	s.open("popup.html").shows("Title: Popup", "was accepted")
}

func clicksOnlyWhatWasMeant(s *surfer) {
	s.open("actions.html")
	first, vanishing := s.ref("Alert"), s.ref("Vanish")
	s.click("clickable: Load").shows("from the file")
	s.click("Download").shows("Title: Actions", `downloading "note.txt"`)
	s.use("run_shell", "command", "until cat ~/Downloads/note.txt; do sleep 0.1; done").shows("from the file")
	s.click("Vanish")
	s.use("browser_click", "ref", vanishing).fails("not on the page now")
	s.click("Cover")
	s.click("Alert").fails(`covered by <div> "Cookies"`)
	s.click("Cookies")
	s.click("Next").shows("Title: Shop")
	s.use("browser_click", "ref", first).fails("not on the page now")
	s.use("browser_click", "ref", "#buy").fails("not a reference")
	s.back().shows("Title: Actions")
}

func followsTabs(s *surfer) {
	s.open("actions.html")
	s.click("Tab").shows("Title: Popup", "a new tab opened")
	s.use("browser_read").shows("Title: Popup")
	s.back().shows("Title: Actions")
	s.click("Window").shows("Title: Popup")
	s.click("Done").shows("Title: Actions", "the tab closed")
}

func worksInFrames(s *surfer) {
	s.open("frames.html").shows("Outside\n(a frame begins)\n")
	for _, frame := range []string{"?near", "?far"} { // the second is of another site, and so in another process
		s.fill(frame+" field", frame)
		s.click(frame+" button").shows("got "+frame, `an alert: "`+frame)
	}
}

func givesALongPageInParts(s *surfer) {
	s.open("tall.html").shows("Row 1 ", "[part 1 of 4;")
	s.use("browser_read", "part", "4").shows("Row 300 ")
	s.use("browser_read", "part", "5").fails("the last is 4")
	s.use("browser_read", "find", "ROW 250").shows("\n\nRow 250 ")
	s.click("Buy 250.").shows("hit 250")
}

func namesRefusedHosts(s *surfer) {
	s.use("browser_navigate", "url", "secure.test").
		fails("cannot load https://secure.test/", "policy refused: secure.test]")
	s.use("browser_navigate", "url", "http://plain.test:81/").
		shows("HTTP status: 403", "policy refused: plain.test:81]")
	down := s.use("browser_navigate", "url", "https://allowed.test:8002").fails("cannot load")
	if len(down.BlockedHosts) > 0 {
		s.Errorf("a host that is only down counts as refused: %s", down.Text)
	}
	s.open("actions.html")
	s.click("Elsewhere").fails("policy refused: tab.test]")
	s.back()
	s.click("Away").fails("policy refused: redirected.test]")
}

func saysWhyAPageDoesNotLoad(s *surfer) {
	s.open("missing").shows("HTTP status: 404")
	s.use("browser_navigate", "url", "localhost:8001").fails("ERR_CONNECTION_REFUSED")
	s.open("unfinished.html").shows("Begun", "still loading", "policy refused: images.test]")
	s.use("browser_navigate", "url", site+"never", "timeout", "0.2").fails("no page arrived within 200ms")
	s.use("browser_read").shows("Begun")
}

func freesAPageThatIsHeldUp(s *surfer) {
	s.open("held.html?dialog").shows("Held")
	s.holdUp()
	s.use("browser_read").shows("confirmed false")
	s.open("held.html?loop").shows("Held")
	s.holdUp()
	s.open("popup.html").shows("Title: Popup")
}

func picturesFiveTallPages(s *surfer) {
	height := func(shot outcome) int {
		s.Helper()
		size, err := png.DecodeConfig(bytes.NewReader(shot.Images[0].Data))
		if err != nil {
			s.Fatal(err)
		}
		return size.Height
	}
	s.open("tall.html")
	for range 4 {
		s.use("browser_read", "find", "Another")
		s.click("Another").shows("a new tab opened")
	}
	if view := height(s.use("browser_screenshot").shows("tall.html")); view > 800 {
		s.Errorf("the view is %d pixels high", view)
	}
	for left := 4; left >= 0; left-- {
		if whole := height(s.use("browser_screenshot", "full_page", "true").shows("the first 8000")); whole != 8000 {
			s.Errorf("the page is %d pixels high", whole)
		}
		if left > 0 {
			s.back().shows("the tab closed")
		}
	}
}

func outlivesItsProcesses(s *surfer) {
	outside, err := os.Readlink("/proc/self/ns/pid")
	if err != nil {
		s.Fatal(err)
	}
	inSpace := `own=$(readlink /proc/self/ns/pid) && test "$own" != '` + outside + `' && `
	s.open("popup.html")
	s.use("run_shell", "command",
		inSpace+`kill -9 $(grep -l 'type=rendere[r]' /proc/[0-9]*/cmdline | cut -d/ -f3)`).shows("exit code 0")
	s.use("browser_read").fails("the page crashed")
	s.open("actions.html").shows("Title: Actions")
	s.use("run_shell", "command",
		"ln -sfn elsewhere-1 ~/.local/state/desktop/browser/SingletonLock").shows("exit code 0")
	s.use("run_shell", "command",
		inSpace+`kill -9 $(grep -l 'remote-debugging-por[t]' /proc/[0-9]*/cmdline | cut -d/ -f3)`).shows("exit code 0")
	s.open("popup.html").shows("Title: Popup")
}
