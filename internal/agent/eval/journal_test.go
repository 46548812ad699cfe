package eval

import (
	"os"
	"testing"

	"github.com/agent-spaces/spaces/internal/agent/swarm"
	"github.com/agent-spaces/spaces/internal/datadir"
)

func TestAJournalOfTheFirstVersionOpensAfterACrash(t *testing.T) {
	dir := datadir.Dir(t.TempDir())
	must(t, os.Mkdir(dir.Path("evals"), 0o700))
	save := func(id, text string) { must(t, os.WriteFile(dir.Path("evals", id+".jsonl"), []byte(text), 0o600)) }
	const header = `{"version":1,"suite":"builtin","digest":"d","model":"openai/m","swarm":false,"maxAttempts":3,"spaces":"s"}` + "\n"
	save("old", header+`{"id":"a","kind":"task","fault":"down"}
{"id":"b","kind":"task","fault":"down"}
{"id":"b","kind":"task","firstPassed":false,"passed":true,"attempts":2,"durationMs":9,"usage":{"calls":3}}
{"id":"c","kind":"task","pass`)
	journal, err := OpenJournal(dir, "old")
	must(t, err)
	problems := []Problem{{ID: "a"}, {ID: "b"}, {ID: "c"}}
	if pending := journal.Pending(problems); len(pending) != 2 || pending[0].ID != "c" || pending[1].ID != "a" {
		t.Errorf("pending: %+v", pending)
	}
	_, err = OpenJournal(dir, "old")
	wantError(t, err, "still running")
	must(t, journal.add(Result{ID: "c", Kind: Task, Attempts: 1}))
	must(t, journal.Close())

	journal, err = OpenJournal(dir, "old")
	must(t, err)
	defer journal.Close()
	r := journal.Report(problems)
	if r.Graded != 2 || r.Faults != 1 || r.Final.Rate != 0.5 ||
		r.FirstAttempt.Rate != 0 || r.Attempts != 3 || r.Usage.Calls != 3 {
		t.Errorf("report: %+v", r)
	}

	must(t, journal.CheckSetup(Setup{
		Suite: "/moved.yaml", Digest: "d", Model: "openai/m", MaxAttempts: 3, Spaces: "s", Limit: 9,
	}))
	for want, change := range map[string]func(*Setup){
		"the problems of builtin":      func(s *Setup) { s.Digest = "e" },
		"model openai/m, not openai/n": func(s *Setup) { s.Model = "openai/n" },
		"roles":                        func(s *Setup) { s.Roles = map[swarm.Role]string{swarm.Critic: "openai/n"} },
		"--swarm=false":                func(s *Setup) { s.Swarm = true },
		"--max-attempts 3":             func(s *Setup) { s.MaxAttempts = 4 },
		"timeout":                      func(s *Setup) { s.Spaces = "t" },
	} {
		setup := journal.Setup
		change(&setup)
		wantError(t, journal.CheckSetup(setup), want)
	}

	save("newer", `{"version":2,"suite":{}}`+"\n")
	save("damaged", header+"oops\n")
	for id, want := range map[string]string{
		"newer": "upgrade spaces", "damaged": "damaged.jsonl:2:",
		"absent": "no evaluation", "../evals/old": "no evaluation",
	} {
		_, err := OpenJournal(dir, id)
		wantError(t, err, want)
	}
}
