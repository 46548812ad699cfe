package passwd

import "testing"

func TestTheWorkloadsIDResolvesToAgent(t *testing.T) {
	const agent, node = "agent:x:1000:\n", "node:x:1000:\n"
	for before, want := range map[string]string{
		RootGroup:                          RootGroup + agent,
		"root:x:0:":                        RootGroup + agent,
		RootGroup + node:                   RootGroup + agent + node,
		"agent:x:7:\n" + RootGroup:         RootGroup + agent,
		RootGroup + node + "agent:x:1000:": RootGroup + agent + node,
	} {
		got := WithAgent(before, AgentGroup())
		if got != want || HasAgent(before) || !HasAgent(got) {
			t.Errorf("%q became %q, want %q; had agent: %t", before, got, want, HasAgent(before))
		}
	}
}

func TestAgentGivesWayOnlyToAnAccountWithItsID(t *testing.T) {
	const agent, node, other = "agent:x:1000:\n", "node:x:1000:\n", "other:x:1001:\n"
	for before, want := range map[string]string{
		agent + other:        agent + other,
		agent + node + other: node + other + agent,
		node + agent + other: node + agent + other,
	} {
		if got := AgentLast(before); got != want {
			t.Errorf("%q became %q, want %q", before, got, want)
		}
	}
}
