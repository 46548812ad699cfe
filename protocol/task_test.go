package protocol_test

import (
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestATestThatAnyProgramWouldPassIsRefused(t *testing.T) {
	for test, valid := range map[string]bool{
		"": true, "# why\nassert f()": true, " \n": false, "# later\n": false, " // later": false,
	} {
		if err := (protocol.TaskOptions{Task: "a", Test: test}).Validate(); (err == nil) != valid {
			t.Errorf("%q: got %v", test, err)
		}
	}
}
