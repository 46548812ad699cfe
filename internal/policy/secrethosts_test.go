package policy_test

import (
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

func TestASecretsHostsMatchNoneThatAnyoneCanHave(t *testing.T) {
	good := []string{
		"api.github.com", "*.github.com", "API.Example.com.:8443", "example.com:*", "*.example.co.uk", "localhost",
		"*.internal", "127.0.0.1:8443", "[::1]:443", "*.me.github.io", "bücher.example",
	}
	if err := policy.CheckSecretHosts("hosts", good); err != nil {
		t.Error(err)
	}
	for _, host := range []string{
		"*", "*:443", "*:*", "*:0", "*.com", "*.COM.:443", "*.co.uk", "*.github.io", "*.ck", "*.рф",
		"*.", "*.*", "**", "", " ", "a b", "example.com:0",
	} {
		err := policy.CheckSecretHosts("hosts", []string{"example.com", host})
		if protocol.CodeOf(err) != protocol.CodeValidation || !strings.HasPrefix(err.Error(), `hosts[1]: "`+host+`"`) ||
			strings.Contains(err.Error(), "* for all") {
			t.Errorf("%q: %v", host, err)
		}
	}
	err := policy.CheckSecretHosts("hosts", []string{"https://x:hunter2@github.com"})
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("a URL with a password: %v", err)
	}
}
