package policy_test

import (
	"testing"

	"github.com/agent-spaces/spaces/internal/policy"
)

func TestWithSudoOnlyThePresetsStopBlockingIt(t *testing.T) {
	const blocked, blocks = "shell.blockedPatterns", `{"shell": {"blockedPatterns": ["sudo", "su"]}}`
	for _, test := range []struct{ ceiling, overrides, want string }{
		{`{}`, `{}`, ""},
		{`{}`, `{"shell": {"timeout": 5}}`, ""},
		{`{}`, blocks, blocked},
		{blocks, `{}`, blocked},
	} {
		plain := bounded(t, test.ceiling, policy.Default, test.overrides)
		p := plain.WithSudo()
		decidedBy(t, p.Shell("sudo id", nil), test.want)
		decidedBy(t, p.Terminal(), test.want) // where sudo could be typed
		decidedBy(t, plain.Shell("sudo id", nil), blocked)
		decidedBy(t, plain.Terminal(), "")
	}
}

func TestOtherRulesSeeThroughSudo(t *testing.T) {
	p := resolve(t, policy.Default, `{"shell": {"approvalRequired": ["rm"]}}`).WithSudo()
	for _, command := range []string{
		"sudo rm x", "sudo -nHu dev rm x", "sudo A=1 -E rm x", "sudo --user dev rm x", "sudo -D / -- rm x",
		"sudo -i rm x", "echo rm x | sudo -s", "sudo su -c 'rm x'", "sudo su dev <<< 'rm x'",
		"sudo --prompt p rm x", "sudo -b --chdir / rm x",
	} {
		if p.Shell(command, nil).Verdict == policy.Allow {
			t.Errorf("%s needs no approval", command)
		}
	}
	decidedBy(t, p.Shell("sudo -u rm ls", nil), "")
	for _, shell := range []string{"sudo -i", "sudo su", "sudo -u dev bash"} {
		if !policy.RunsInput(shell, nil) {
			t.Errorf("the input of %s would not be refused", shell)
		}
	}
}
