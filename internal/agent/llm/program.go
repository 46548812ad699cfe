package llm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// A Program is a reply's code, and what the model says around it.
type Program struct{ Code, Comment string }

// A ProgramFormat says which fenced block of a reply is the program. Models write code better in a block
// than in a JSON string, which a small one ends at the first quote in the code.
type ProgramFormat struct {
	// Languages are the tags of a block that holds a program. A block with no tag counts if there is no other.
	Languages []string
	// Tested says that a test will judge the program, so that a wrong guess cannot pass for a result. The longest
	// of several blocks is then taken, and so is a whole block of a reply that was cut off after it.
	Tested bool
}

// AskProgram returns the program in a reply. If the first has none, it asks once more and says why.
func AskProgram(ctx context.Context, model Model, request Request, format ProgramFormat) (Program, error) {
	var program Program
	demand := "the whole program in one fenced block of " + format.Languages[0]
	_, err := askUntilUsable(ctx, model, request, demand, func(reply Reply) (err error) {
		program, err = format.read(reply.Text)
		if err == nil && format.Tested && reply.Stop == CutOff {
			return nil
		}
		return cmp.Or(checkFinished(reply), err)
	})
	if err != nil {
		return Program{}, err
	}
	return program, nil
}

// read words its errors for the model.
func (f ProgramFormat) read(text string) (program Program, err error) {
	// Stored checkpoints hold replies in this form.
	if json.Unmarshal([]byte(text), &program) == nil && strings.TrimSpace(program.Code) != "" {
		return program, nil
	}
	// A small model may leave out the opening fence.
	if f.Tested && strings.Count(text, "```") == 1 && strings.HasSuffix(strings.TrimSpace(text), "\n```") {
		text = "```\n" + text
	}
	sections, err := splitSections(text)
	if err != nil {
		return Program{}, err
	}
	var prose, tagged, untagged []string
	for _, s := range sections {
		switch {
		case strings.TrimSpace(s.text) == "":
		case !s.fenced:
			prose = append(prose, strings.TrimSpace(s.text))
		case s.language == "":
			untagged = append(untagged, s.text)
		case slices.Contains(f.Languages, s.language):
			tagged = append(tagged, s.text)
		}
	}
	blocks := slices.Compact(tagged)
	if len(blocks) == 0 {
		blocks = untagged
	}
	switch {
	case len(blocks) == 0:
		return Program{}, errors.New("it holds no fenced block with a program")
	case len(blocks) > 1 && !f.Tested:
		return Program{}, errors.New("it holds more than one program")
	}
	longest := slices.MaxFunc(blocks, func(a, b string) int { return len(a) - len(b) })
	return Program{Code: strings.TrimSuffix(longest, "\n"), Comment: strings.Join(prose, "\n")}, nil
}
