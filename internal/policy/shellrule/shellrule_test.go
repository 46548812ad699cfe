package shellrule

import (
	"strings"
	"testing"
)

func patterns(t testing.TB, list string) (all []Pattern) {
	t.Helper()
	for text := range strings.SplitSeq(list, ",") {
		p, err := ParsePattern(text)
		if err != nil {
			t.Fatalf("ParsePattern(%q): %v", text, err)
		}
		all = append(all, p)
	}
	return all
}

// A verdicts lists scripts by what is found in them.
type verdicts struct{ sure, doubted, none []string }

func (v verdicts) check(t *testing.T, list string, judge func(*Script, []Pattern) (Finding, bool)) {
	t.Helper()
	for want, scripts := range map[string][]string{"sure": v.sure, "doubted": v.doubted, "none": v.none} {
		for _, script := range scripts {
			s, err := Parse(script, map[string]string{"GIVEN": "sudo"})
			if err != nil {
				t.Errorf("Parse(%q): %v", script, err)
				continue
			}
			f, found := judge(s, patterns(t, list))
			got := "none"
			if f.Doubt != "" {
				got = "doubted"
			} else if found {
				got = "sure"
			}
			if got != want {
				t.Errorf("%q against %q is %s (%+v), want %s", script, list, got, f, want)
			}
		}
	}
}

func TestABlockListFindsCommandsAndNeverData(t *testing.T) {
	for list, v := range map[string]verdicts{
		"sudo,su": {
			sure: []string{
				"sudo id", "a; b && c | sudo x &", "(sudo)", "echo $(sudo)",
				"echo `sudo`", "cat <(sudo)", "x=$(sudo)", "a >$(sudo)",
				"cat <<E\n$(sudo)\nE", "echo $(($(sudo)))", "[[ $(sudo) ]]",
				"echo ${x:-$(sudo)}", `echo "${x:-'$(sudo)'}"`,
				"[[ a == @($(sudo)) ]]", "f() { sudo; }", "while a; do sudo; done",
				"case a in a) sudo;; esac", "time sudo",
				`bash -lc "sh -c 'sudo id'"`, "bash -o pipefail -c sudo",
				`sh -c "sudo $x"`, "bash <<E\nsudo\nE", "sh <<<sudo", "echo sudo | sh",
				"cat <<'E' | bash\nsudo\nE", "eval sudo id", "trap sudo EXIT",
				"alias x=sudo", "source /dev/stdin <<<sudo",
				"env -u A B=1 sudo", "env -S 'A=1 sudo id'", "xargs -n1 -I{} sudo {}",
				"timeout -s 9 --kill 1 5 sudo", "nice -n 5 nohup setsid -f sudo",
				"stdbuf -oL sudo", "command -p sudo", "builtin exec -a x sudo",
				"flock -w 1 f sudo", "flock f -c sudo", "watch -n1 'a; sudo'",
				`find . -exec a {} \; -exec sudo {} +`, "busybox su", "runuser x -c sudo", "zsh -c sudo",
				"'su''do'", `\sudo`, `$'\x73udo'`, "su\\\ndo", "{sudo,id}", "s{u..u}do", "/usr/bin/sudo", `"$D"/sudo`,
				"X=sudo; $X id", "$GIVEN id", "export X='sudo id'; $X",
				"for c in ls sudo; do $c; done", `c=(sudo id); "${c[@]}"`,
				"X=su; X+=do; $X", "${S:-sudo} id", "$(which sudo) id",
				`sh -c '"$@"' _ sudo`, "sudo${IFS}id", "a # b \\\nsudo", "a \\\r\nsudo",
			},
			doubted: []string{"/usr/bin/sud? id"},
			none: []string{
				"", "echo 'sudo' su", "grep sudo f", "command -v sudo", "which sudo",
				"# sudo", "cat <<'E'\n$(sudo)\nE", "cat <<E\nsudo\nE",
				"$CC x.c", `"$@"`, `eval "$(a)"`, "curl x | sh", "X=sudo; echo $X",
				"sudoku", "env X=sudo a", "find -name sudo", "xargs -I sudo a",
				"echo {1..99999999}", "sh -c 'echo sudo'", "python3 -c 'sudo'",
				"echo '$(sudo)'", `sh -c "if $x"`, "[ -f x ]",
			},
		},
		"rm -r": {
			sure: []string{
				"rm -fr x", "rm x -R", "/bin/rm --recursive x", "rm --rec x", "F=-rf; rm $F x", "rm $a; rm -r b",
			},
			doubted: []string{"rm $FLAGS x", `rm "$f" x`, "rm -$f x", "xargs rm", "rm *"},
			none: []string{
				"rm -f x", "rm -- -r", `rm -- "$f"`, `rm "./$f"`, `rm "$f.o"`,
				"rm *.o", "find -exec rm {} +", "rm --force x",
			},
		},
		"rm -rf /,rm -rf ~": {
			sure: []string{
				"rm -r -f /", "rm -fr a //", "rm -rf /*", "rm -rf /tmp/..", `rm -rf "$HOME"`, "rm -rf ~/",
			},
			doubted: []string{`rm -rf "$d"`, `rm -rf "$d/"`},
			none:    []string{"rm -rf /tmp/x", "rm -r /", `rm -rf "$d/build"`, `rm "$f"`, "rm -rf build/*"},
		},
		"git push": {
			sure:    []string{"git -C d push origin", "git -c a=b --no-pager push"},
			doubted: []string{"git $x"},
			none: []string{
				"git commit -m push", "git stash push", "git -C push log", `git commit -m "$m"`, `git -C "$d" log`,
			},
		},
		"git push --force": {
			sure: []string{"git push o -uf"}, none: []string{"git push --force-with-lease", "git push"},
		},
		"find -delete,mkfs.*": {
			sure: []string{"find . -delete", "mkfs.ext4 x"}, none: []string{"find -depth -ls"},
		},
		"curl -X POST,helm delete": {
			sure: []string{"curl --request=POST u", "curl -sXPOST u", "helm -n x delete"},
			none: []string{"curl -X GET POST"},
		},
		"*": {sure: []string{"$X", "> f"}, none: []string{" "}},
	} {
		v.check(t, list, (*Script).Matching)
	}
}

func TestAnAllowListDeniesWhatItCannotKnow(t *testing.T) {
	for list, v := range map[string]verdicts{
		"echo,printf,bash,sh,env,xargs,find,eval,timeout": {
			none: []string{
				"echo a | echo $(echo $X) *", "/bin/echo", "cd x && X=1 echo; exit 1",
				`[ "$a" = "$b" ] || [ $? -eq 0 ]`, "set -euo pipefail; export A=$B",
				"for ((i=0; i<3; i++)); do echo $((i+1)); done",
				"for i in {1..3}; do echo $((i*2)); done", "f() { local a=$1; echo; }; f",
				"bash -c 'echo a'", "sh -c echo", "env A=1 timeout 1 echo",
				"xargs echo", `printf '%s\n' "$x"`, "find . -exec echo {} +",
				"while read -r l; do echo; done <f", "echo a 2>&1",
			},
			sure: []string{
				"echo a; id", "echo $(id)", "./echo", "/workspace/echo", "/bin/../tmp/echo",
				"nice echo", "env id", "bash -c id", "sh -c '((id))'",
				"false && id() { :; }; id", "id() { :; } & id", "id() { :; }; env id",
				"id() { :; }; bash -c id", "echo $((1/0)); id() { :; }\nid",
				"echo a\r#;id", `echo ""#;id`, "echo $(echo)#;id", "echo # \\\nid",
				"echo \\\n# \\\n# \\\nid", "echo $(echo # \\\nid)",
				"echo >f # \\\nid", "echo | echo # \\\nid", "f() { x=1 echo # \\\nid\n}",
				"export A # \\\nid", "case a in a) echo # \\\nid;; esac",
			},
			doubted: []string{
				"$X", "X=echo; $X", "ech?", `eval "$x"`, "echo id | sh", "bash f",
				". f", `bash -c "echo $x"`, "PATH=. echo", "export LD_PRELOAD=x",
				"env BASH_ENV=f bash -c :", "env 'BASH_FUNC_echo%%=() { id; }' bash -c echo",
				"unset PATH", "read PATH", "for PATH in .; do echo; done",
				"echo() { :; }", "id() { :; }; unset id; id", "x='a[$(id)]'; echo $((x))",
				"echo $(($1))", "[[ $GIVEN -eq 1 ]]", "echo ${a[$(echo)]}",
				"printf -v 'a[$(id)]' x", `printf "$f" x`, "declare -i x",
				"declare 'a[$(id)]=1'", "a=(); declare a='($(id))'", "test -v 'a[$(id)]'",
				"[ $x ]", "echo ${!x}", "echo ${x@P}", "set -k", "xargs env",
				"xargs -I{} sh -c 'echo {}'", "find $x", "timeout $t echo", "env --new echo",
				"echo >&$x", "RANDOM=$x", "echo <<E\nE\\\n\nid\nE", "echo ${x:-<(id)}",
			},
		},
		"git status,python3 -m pytest,rm -r /tmp/*,./gradlew,bash ci.sh": {
			none: []string{
				"git -C d status $x", "python3 -m pytest -q", "rm -rf /tmp/a /tmp/b", "./gradlew x", "bash ci.sh",
			},
			sure: []string{
				"git push", "git $x", "git -c a=b status", "git -C $d status",
				"python3 x -m pytest", "python3 pytest -m",
				"rm -r /tmp/a /etc", "rm -r /tmp/../etc", "rm -r /tmp/$x", "gradlew",
			},
		},
		"*": {none: []string{"PATH=. $X"}},
	} {
		v.check(t, list, (*Script).Outside)
	}
}

func TestAnArgvIsJudgedWithItsEnvironmentAndNoExpansion(t *testing.T) {
	s, err := FromArgv([]string{"sh", "-c", "echo a; sudo id"}, map[string]string{"LD_PRELOAD": "secret"})
	if err != nil {
		t.Fatal(err)
	}
	if f, _ := s.Matching(patterns(t, "sudo")); f != (Finding{Command: "sudo id", Pattern: "sudo"}) {
		t.Errorf("Matching = %+v", f)
	}
	if f, _ := s.Outside(patterns(t, "sh,echo,sudo,id")); f.Command != "LD_PRELOAD=…" {
		t.Errorf("Outside = %+v", f)
	}
	s, _ = FromArgv([]string{"echo", "$(id)"}, nil)
	if f, found := s.Outside(patterns(t, "echo")); found {
		t.Errorf("Outside = %+v", f)
	}
}

func TestMalformedPatternsAreRefused(t *testing.T) {
	for _, text := range []string{
		"", " ", "a | b", "a; b", "a > f", "'a", "$X", "a $(b)", "-r", "A=1 b", "a\nb", "''", "a {b,c}",
	} {
		if _, err := ParsePattern(text); err == nil {
			t.Errorf("ParsePattern(%q) succeeded", text)
		}
	}
}

func TestHugeScriptsAreJudgedOrRefusedWithAReason(t *testing.T) {
	fill := func(unit string) string { return strings.Repeat(unit, 1<<20/len(unit)) }
	for _, c := range []struct{ script, want string }{
		{"echo 'a", "1:6"}, {`sh -c "'"`, "1:1"}, {"a\x00", "NUL"},
		{fill("( "), "too deeply"}, {fill("$("), "too deeply"},
		{fill("${a:-"), "too deeply"}, {"((" + fill("!"), "too deeply"},
		{"((" + fill("1+") + "1))", "too deeply"}, {fill("env "), "too"},
		{fill("eval "), "too"}, {fill("a {1..999};"), "too much"},
		{fill("true && ") + "sudo", ""}, {"a " + fill("{a,b}") + ";sudo", ""},
		{"a=b;" + strings.Repeat("a=$a$a;", 99) + "sudo", ""},
	} {
		s, err := Parse(c.script, nil)
		if c.want != "" {
			if err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("Parse(%.20q) = %v, want %q", c.script, err, c.want)
			}
		} else if err != nil {
			t.Errorf("Parse(%.20q): %v", c.script, err)
		} else if _, found := s.Matching(patterns(t, "sudo")); !found {
			t.Errorf("%.20q hides sudo", c.script)
		}
	}
}

func FuzzScript(f *testing.F) {
	for _, seed := range []string{
		"sudo id", `X=a; env -S "$X" {a,b}* $'\x41' | sh -c 'rm -r ${y:-/}'`, "bash <<-E\n\t$((a[1]))\nE",
		"f() { declare -a x=(1); }; find -exec xargs -i f {} +",
		`eval "if a; then $x"; zsh -c 'a ${(f)b}'; [[ -v a ]]; read -a b; printf -v c %n`,
	} {
		f.Add(seed, "rm -r /")
	}
	blocked, allowed := patterns(f, "sudo"), patterns(f, "echo,env,bash,eval")
	f.Fuzz(func(t *testing.T, script, pattern string) {
		s, err := Parse(script, nil)
		if err != nil {
			return
		}
		if p, err := ParsePattern(pattern); err == nil {
			s.Matching([]Pattern{p})
			s.Outside([]Pattern{p})
		}
		_, matched := s.Matching(blocked)
		if _, outside := s.Outside(allowed); matched && !outside {
			t.Errorf("%q runs sudo, yet is within the allow list", script)
		}
	})
}

func BenchmarkOrdinaryCommand(b *testing.B) {
	blocked := patterns(b, "sudo,su")
	for b.Loop() {
		s, err := Parse(`cd src && grep -rn "func main" . | head -20`, nil)
		if err != nil {
			b.Fatal(err)
		}
		if _, found := s.Matching(blocked); found {
			b.Fatal("blocked")
		}
	}
}
