package agent

import (
	"io/fs"
	"strings"
	"sync"

	// This is text/template without calls of methods, which would keep the linker from dropping any that is unused.
	template "github.com/DataDog/datadog-agent/pkg/template/text"

	"github.com/agent-spaces/spaces/internal/tool"
)

// Fence makes a Markdown block that nothing in text can close.
func Fence(text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence + "\n" + strings.Trim(text, "\n") + "\n" + fence
}

// Prompts returns a function that fills in the template prompts/NAME.txt of
// files. Templates may call clip and fence, but no method of data: Datadog's
// copy of text/template leaves that out, since finding a method by name makes
// the linker keep every exported one, which is 10 MB.
func Prompts(files fs.FS) func(name string, data any) (string, error) {
	parse := sync.OnceValues(func() (*template.Template, error) {
		return template.New("").Funcs(template.FuncMap{"clip": tool.Clip, "fence": Fence}).
			ParseFS(files, "prompts/*.txt")
	})
	return func(name string, data any) (string, error) {
		var text strings.Builder
		templates, err := parse()
		if err == nil {
			err = templates.ExecuteTemplate(&text, name+".txt", data)
		}
		return strings.TrimSpace(text.String()), err
	}
}
