package cli_test

import (
	"encoding/json"
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func messageLine(id, command string) string {
	line, _ := json.Marshal(protocol.OneShot{ID: id, Message: shell(command)})
	return string(line) + "\n"
}

// wantRuns compares each printed run's inputId and output with "id=output".
func (r result) wantRuns(want ...string) {
	r.Helper()
	var got []string
	for _, run := range decodeLines[protocol.Run](r) {
		got = append(got, run.InputID+"="+strings.TrimSpace(run.Events[0].Stdout))
	}
	if strings.Join(got, "|") != strings.Join(want, "|") {
		r.Errorf("got %q, want %q", got, want)
	}
}

func TestRunGivesEachMessageAFreshSpaceAndKeepsTheOrder(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.write("in.jsonl",
			messageLine("slow", "sleep 0.5; touch a; ls")+
				messageLine("b", "touch b; ls")+messageLine("c", "touch c; ls"))
		u.run("run", place, "--jobs", "2", "in.jsonl").exits(0).wantRuns("slow=a", "b=b", "c=c")
	})
}

func TestRunExitsWithTheWorstOutcomeAndNamesBadLines(t *testing.T) {
	u := newUser(t)
	good, failing := messageLine("good", "echo 1"), messageLine("failing", "echo 2; false")
	bad := `{"operations": [{"type": "shell", "command": "echo ran"}, {"type": "shell", "comand": "x"}]}` + "\n"
	u.feed(good+failing, "run", "-").exits(1).wantRuns("good=1", "failing=2")
	u.feed(failing+"\n"+bad+good[:20]+"\n"+good, "run", "-").
		exits(2, "line 3", "comand", "line 4").wantRuns("failing=2", "good=1")
	u.feed(`{"space": {"image": "py:3"}, `+good[1:], "run", "-").exits(2, "line 1", "py:3").prints("")
	u.feed("\n", "run", "-").exits(2, "no message")
	u.run("run", "missing.json").exits(2, "missing.json")
	u.run("run", ".").exits(2, "directory")
	u.run("run", "--jobs", "0", "-").exits(2, "--jobs")
}

func TestRunFlagsFillInWhatAMessageLeavesOut(t *testing.T) {
	u := newUser(t)
	input := `[{"id": "own", "space": {"env": {"A": "own"}}, "operations": ` +
		`[{"type": "shell", "command": "sleep 1.2; echo $A $B", "timeout": 30000}]},` +
		messageLine("flags", "echo $A $B; sleep 20; echo late") + "]"
	u.feed(input, "run", "--jobs", "2", "--env", "A=a", "--env", "B=b", "--timeout", "1", "-").
		exits(1).wantRuns("own=own b", "flags=a b")
}

func TestRunCopiesInAndOutForEachMessage(t *testing.T) {
	eachPlace(t, func(u *user, place string) {
		u.write("f", "in ")
		one, two := messageLine("", "echo one >>f"), messageLine("", "echo two >>f")
		u.feed(one, "run", place, "--copy", "f", "--out", "single", "-").exits(0)
		u.feed(one+two, "run", place, "--copy", "f", "--out", "many", "-").exits(0)
		u.wantFile("single/f", "in one\n")
		u.wantFile("many/1/f", "in one\n")
		u.wantFile("many/2/f", "in two\n")
	})
}

func TestRunAnswersAsItReadsAndCleansUpOnASignal(t *testing.T) {
	u := newUser(t)
	p := u.start("run", "--jobs", "2", "-")
	_, err := io.WriteString(p.stdin, messageLine("first", "true")+messageLine("second", "sleep 25"))
	u.must(err)
	if line := p.readLine(); !strings.Contains(line, `"inputId":"first"`) {
		t.Errorf("got %s", line)
	}
	if code := p.end(syscall.SIGINT); code != 130 {
		t.Errorf("exit code %d, stderr: %s", code, &p.stderr)
	}
	u.wantNoOwners()
}
