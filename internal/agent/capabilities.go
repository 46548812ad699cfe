package agent

import (
	"context"
	"embed"
	"errors"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/capability/module"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

// maxSignatureBytes bounds what each request spends on capabilities, however large the context.
const maxSignatureBytes = 16 << 10

//go:embed prompts
var promptFiles embed.FS

var prompt = Prompts(promptFiles)

// Capabilities looks names up. One that is unknown or down is an error,
// which is cheaper to report than to have a model discover.
func Capabilities(ctx context.Context, spaces host.Host, names []string) (all []protocol.Capability, _ error) {
	for _, name := range names {
		found, err := spaces.Capability(ctx, name)
		if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == protocol.CodeNotFound {
			return nil, protocol.Invalid("capabilities", "%s", refusal.Message)
		}
		if err != nil {
			return nil, err
		}
		if found.Error != "" {
			return nil, protocol.Errorf(protocol.CodeUnavailable,
				"the capability %s cannot be called now: %s", name, found.Error)
		}
		all = append(all, found)
	}
	return all, nil
}

// A Toolkit is what a model is told of its space's capabilities and secrets.
type Toolkit struct {
	Capabilities []protocol.Capability
	Secrets      []tool.Secret
	// Language gets Python's signatures, unless it is TypeScript.
	Language protocol.Language
	// Attended is set where someone can approve a call.
	Attended bool
}

// Prompt describes the secrets, and gives signatures of about limit bytes at most. It is empty if there is neither.
func (t Toolkit) Prompt(limit int) (string, error) {
	signatures, err := t.signatures(limit)
	return strings.TrimSpace(tool.DescribeSecrets(t.Secrets) + "\n\n" + signatures), err
}

func (t Toolkit) signatures(limit int) (string, error) {
	if len(t.Capabilities) == 0 {
		return "", nil
	}
	language := protocol.Python
	if t.Language == protocol.TypeScript {
		language = t.Language
	}
	asks := slices.ContainsFunc(t.Capabilities, func(c protocol.Capability) bool {
		return slices.ContainsFunc(c.Tools, func(tool protocol.Tool) bool { return tool.RequireApproval })
	})
	return prompt("capabilities", map[string]any{
		"Python": language == protocol.Python, "Denied": asks && !t.Attended,
		"Signatures": module.Brief(t.Capabilities, string(language), min(limit, maxSignatureBytes)),
	})
}
