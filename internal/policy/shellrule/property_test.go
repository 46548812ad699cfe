package shellrule

import (
	goflag "flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestBothListsAgreeWithWhatBashRuns(t *testing.T) {
	bash, err := exec.LookPath("bash")
	if err != nil {
		t.Skip("needs bash")
	}
	if seed := goflag.Lookup("rapid.seed").Value; seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}
	dir := t.TempDir()
	log := filepath.Join(dir, "ran")
	if err := os.WriteFile(filepath.Join(dir, "zork"), []byte("#!/bin/sh\n: >\"$LOG\"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	blocked, others := patterns(t, "zork"), patterns(t, "echo,bash,eval,env,nice")
	spellings := rapid.SampledFrom([]string{
		"zork", "'zo'rk", `\zork`, `$'\x7aork'`, `z"or"k a`, "{zork,a}", dir + "/zork", "echo zork", "true",
	})
	plain := rapid.SampledFrom([]string{
		"true && %s", "( %s\n)", "echo \"$( %s\n)\"", "x=$( %s\n)", "if true; then %s\nfi", "for i in 1; do %s\ndone",
	})
	quoting := rapid.SampledFrom([]string{
		"bash -c %s", "eval %s", "env A=1 nice -n 1 bash -ec %s", "bash <<<%s", "echo %s", "x=%s",
	})

	rapid.Check(t, func(t *rapid.T) {
		script := spellings.Draw(t, "command")
		for range rapid.IntRange(0, 4).Draw(t, "layers") {
			if rapid.Bool().Draw(t, "quoted") {
				script = fmt.Sprintf(quoting.Draw(t, "form"), "'"+strings.ReplaceAll(script, "'", `'\''`)+"'")
			} else {
				script = fmt.Sprintf(plain.Draw(t, "form"), script)
			}
		}
		cmd := exec.Command(bash, "-c", script)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "LOG=" + log}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%q: %v: %s", script, err, out)
		}
		ran := os.Remove(log) == nil

		s, err := Parse(script, nil)
		if err != nil {
			t.Fatalf("%q: %v", script, err)
		}
		if _, matched := s.Matching(blocked); matched != ran {
			t.Fatalf("%q: matched is %t, ran is %t", script, matched, ran)
		}
		if f, outside := s.Outside(others); outside != ran && (ran || f.Doubt == "") {
			t.Fatalf("%q: outside is %t, ran is %t", script, outside, ran)
		}
	})
}
