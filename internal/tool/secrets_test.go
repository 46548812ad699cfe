package tool_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/tool"
)

func TestSecretsThatDoNotFitAreCountedAndNoHostIsCutShort(t *testing.T) {
	var hosts []string
	var secrets []tool.Secret
	for i := range 50 {
		hosts = append(hosts, fmt.Sprintf("host-%02d.example.com", i))
	}
	for i := range 50 {
		secrets = append(secrets, tool.Secret{Variable: fmt.Sprint("TOKEN_", i), Hosts: hosts, Header: "X-Key"})
	}
	text := tool.DescribeSecrets(secrets)
	if len(text) > 1600 || !strings.Contains(text, "host-17.example.com, (and 32 more); the header X-Key is set") ||
		!strings.HasSuffix(text, "\n(and 48 more)") {
		t.Errorf("got %d bytes:\n%s", len(text), text)
	}
	if text := tool.DescribeSecrets(nil); text != "" {
		t.Errorf("a space with no secret is told %q", text)
	}
}
