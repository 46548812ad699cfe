package policy_test

import "testing"

func TestInputThatAShellWouldRunIsJudged(t *testing.T) {
	p := resolve(t, "standard", `{"shell": {"blockedPatterns": ["date"]}}`)
	for _, script := range []string{"bash", "cd /tmp && env sh -s", "bash -c sh", "source /dev/stdin"} {
		decidedBy(t, p.ShellWithInput(script, "echo a\ndate\n", nil), "shell.blockedPatterns")
		decidedBy(t, p.ShellWithInput(script, "echo date", nil), "")
	}
	for _, script := range []string{
		"cat", "python3 -", "bash f", "bash <f", "bash -c cat", "echo true | sh", "sh <<<true", "xargs -n1 bash",
	} {
		decidedBy(t, p.ShellWithInput(script, "date\nit's data", nil), "")
	}
}

func TestAnAllowListDoubtsWhatAnotherCommandOfASessionCouldHavePrepared(t *testing.T) {
	p := resolve(t, "standard", `{"shell": {"allowedCommands": ["echo"]}}`)
	for _, script := range []string{"echo $((x))", "[[ $x -eq 1 ]]", "a=(1)", "a[0]=1", "read -a a", ": ${a[0]:=1}"} {
		decidedBy(t, p.Shell(script, nil), "")
		decidedBy(t, p.ShellInSession(script, "", nil), "shell.allowedCommands", "session")
	}
	decidedBy(t, p.ShellInSession("MAILPATH='f?$(id)'", "", nil), "shell.allowedCommands")
	decidedBy(t, p.ShellInSession(`cd /tmp; export X="$Y"; echo $((1 + 2))`, "", nil), "")
}

func TestUnquotedArrayKeysAreNoSyntaxError(t *testing.T) {
	standard, listed := resolve(t, "standard", `{}`), resolve(t, "standard", `{"shell": {"allowedCommands": ["echo"]}}`)
	for _, script := range []string{
		"m=([a.txt]=1 [x y]=2)", "m[a/b.c]=1", "m[http://x]=2", `echo "${m[a.b]}"`,
		"echo ${m[$f.txt]}", "m[me@example.com]=1", "m[/tmp]=1",
	} {
		decidedBy(t, standard.Shell("declare -A m; "+script, nil), "")
		decidedBy(t, standard.Shell(script+"; sudo id", nil), "shell.blockedPatterns", `"sudo id" matches`)
		decidedBy(t, listed.Shell(script, nil), "shell.allowedCommands")
	}
	decidedBy(t, standard.Shell("m[a.$(sudo id)]=1", nil), "shell.blockedPatterns")
	decidedBy(t, standard.Shell("[[ a b ]]", nil), "shell.blockedPatterns", "does not parse")
}
