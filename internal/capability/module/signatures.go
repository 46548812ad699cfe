package module

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/protocol"
)

// A detail is how much a model is told of each function.
type detail int

const (
	withArgumentNotes detail = iota
	withSummaries
	signaturesOnly
	namesOnly
)

const maxSummary = 300

// Signatures tells a model how to import c and call its functions. Any language but "python" gets JavaScript's.
func Signatures(c protocol.Capability, language string) string {
	head, entries := describe(c).signatures(language, withArgumentNotes)
	return head + strings.Join(entries, "")
}

// Brief is the Signatures of all in about limit bytes. To fit, it drops descriptions, then types, then names,
// and says how code can look up the rest. The imports always stay.
func Brief(all []protocol.Capability, language string, limit int) string {
	parts, order := make([]string, len(all)), make([]int, len(all))
	for i, c := range all {
		parts[i], order[i] = Signatures(c, language), i
	}
	// The short ones go first, and leave the rest of their share to the long.
	slices.SortStableFunc(order, func(a, b int) int { return len(parts[a]) - len(parts[b]) })
	for done, i := range order {
		parts[i] = describe(all[i]).brief(language, limit/(len(all)-done))
		limit -= len(parts[i]) + 1
	}
	return strings.Join(parts, "\n")
}

func (s moduleSpec) brief(language string, limit int) (text string) {
	var entries []string
	for level := withArgumentNotes; level <= namesOnly; level++ {
		text, entries = s.signatures(language, level)
		if whole := text + strings.Join(entries, ""); len(whole) <= limit {
			return whole
		}
	}
	more := func(count int) string { return fmt.Sprintf("(and %d more)\n", count) }
	for i, entry := range entries {
		if len(text)+len(entry)+len(more(len(entries))) > limit {
			return text + more(len(entries)-i)
		}
		text += entry
	}
	return text
}

// signatures returns the import, and the text for each function.
func (s moduleSpec) signatures(language string, level detail) (head string, entries []string) {
	python := language == "python"
	binding, comment := s.javaScript, "// "
	head = fmt.Sprintf("import { %s } from '@capabilities/%s';\n", binding, s.name)
	lookUp := "Object.keys(%[1]s) lists the functions, and String(%[1]s.NAME) describes one."
	if python {
		binding, comment = s.python, "# "
		head = "from capabilities import " + binding + "\n"
		lookUp = "dir(%[1]s) lists the functions, and print(%[1]s.NAME.__doc__) describes one."
	}
	note := func(indent, text string) string {
		if text == "" {
			return ""
		}
		return indent + comment + printable(oneLine(text), maxSummary) + "\n"
	}
	if level <= withSummaries {
		head += note("", s.description)
	} else {
		head += note("", fmt.Sprintf(lookUp, binding))
	}
	for _, f := range s.functions {
		signature, parameters := f.typeScriptSignature(), []string(nil)
		if python {
			signature, parameters = f.pythonSignature(), f.pythonParameters()
		}
		if level == namesOnly {
			signature, _, _ = strings.Cut(signature, "(")
		}
		entry := binding + "." + signature + "\n"
		if level <= withSummaries {
			entry += note("  ", f.description)
			if f.needsApproval {
				entry += note("  ", approvalNote)
			}
		}
		if level == withArgumentNotes {
			for line := range strings.SplitSeq(f.argumentNotes(parameters), "\n") {
				entry += note("  ", line)
			}
		}
		entries = append(entries, entry)
	}
	return head, entries
}
