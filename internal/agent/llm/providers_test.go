package llm

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestTheManualListsEveryProvidersDefaults(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/models.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range providers {
		row := fmt.Sprintf("| %s | %s | %s | %d |", p.name, p.baseURL,
			cmp.Or(p.model, "The newest installed"), p.contextTokens)
		if !strings.Contains(strings.ReplaceAll(string(manual), "`", ""), row) {
			t.Errorf("docs/models.md lacks %s", row)
		}
	}
}
