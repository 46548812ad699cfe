package agent

import (
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"text/template"
)

// Clip keeps the start and, with twice the room, the end of a text that is
// over limit bytes, since that is where an error stands.
func Clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	head, tail := text[:limit/3], text[len(text)-(limit-limit/3):]
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", strings.ToValidUTF8(head, ""), len(text)-limit, strings.ToValidUTF8(tail, ""))
}

// Fence makes a Markdown block that nothing in text can close.
func Fence(text string) string {
	fence := "```"
	for strings.Contains(text, fence) {
		fence += fence
	}
	return fence + "\n" + strings.Trim(text, "\n") + "\n" + fence
}

// Prompts returns a function that fills in the template prompts/NAME.txt of
// files. Templates may call clip and fence.
func Prompts(files fs.FS) func(name string, data any) (string, error) {
	parse := sync.OnceValues(func() (*template.Template, error) {
		return template.New("").Funcs(template.FuncMap{"clip": Clip, "fence": Fence}).ParseFS(files, "prompts/*.txt")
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
