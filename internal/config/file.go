package config

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/agent-spaces/spaces/internal/config/textfile"
)

const (
	fileFlag     = "config"
	fileVariable = "AGENT_SPACES_CONFIG"
)

// A file is a YAML file that has been read.
type file struct {
	path string
	// values holds the settings by name.
	values map[string]value
	// lines holds the line of each place under a section, such as policies.ci.shell.
	lines map[string]int
}

// readFile reads a config file's settings, and fills sections. An empty path
// means the default file, which need not exist.
func readFile(path string, settings []setting, sections *Sections) (*file, error) {
	if path == "" {
		dir, err := os.UserConfigDir()
		if err != nil {
			return &file{}, nil // without a home there is no default file
		}
		path = filepath.Join(dir, "agent-spaces", "config.yaml")
		// After su or setpriv, HOME may be a directory that this user cannot enter.
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return &file{}, nil
		}
	}
	f, entries, err := parseFile(path, "config")
	if err != nil {
		return nil, err
	}
	fields := fieldsOf(reflect.ValueOf(sections).Elem())
	for _, s := range settings {
		fields = append(fields, field{s.key(), func(f *file, e entry, _ string) error { return f.readSetting(s, e) }})
	}
	return f, f.readFields(entries, fields, "")
}

// parseFile returns the entries at the top of a file.
func parseFile(path, purpose string) (*file, []entry, error) {
	path, err := resolvePath(path, "")
	if err != nil {
		return nil, nil, err
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, nil, fmt.Errorf("read the %s file: %w", purpose, err)
	}
	return parseText(path, plainSpaces(text))
}

func parseText(path string, text []byte) (*file, []entry, error) {
	f := &file{path: path, values: map[string]value{}, lines: map[string]int{}}
	var all []entry
	// Entries after a stray "---" count too, rather than being dropped in silence.
	for decoder := yaml.NewDecoder(bytes.NewReader(plainEscapes(text))); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return f, all, nil
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w%s", path, err, syntaxHint(text))
		}
		entries, err := f.entriesOf(document.Content[0], "")
		if err != nil {
			return nil, nil, err
		}
		all = append(all, entries...)
	}
}

// syntaxHint names the usual causes of YAML's errors, which its messages do not.
func syntaxHint(text []byte) string {
	if bytes.Contains(text, []byte("```")) {
		return "; remove the lines of ```"
	}
	if bytes.Contains(text, []byte("\n\t")) {
		return "; indent with spaces, not tabs"
	}
	for _, bare := range []string{" *", "[*", ",*"} {
		if bytes.Contains(text, []byte(bare)) {
			return `; put a value that begins with * in quotes, as in "*.env"`
		}
	}
	return ""
}

// plainEscapes spells out the escapes that JSON has and the YAML parser refuses: \/ and surrogate pairs.
func plainEscapes(text []byte) []byte {
	if !json.Valid(text) {
		return text
	}
	escapes := regexp.MustCompile(`\\[\\/]|\\u[dD][89abAB]..\\u[dD]...`)
	return escapes.ReplaceAllFunc(text, func(escape []byte) []byte {
		var letter string
		if escape[1] == '\\' || json.Unmarshal([]byte(`"`+string(escape)+`"`), &letter) != nil {
			return escape
		}
		return []byte(letter)
	})
}

// plainSpaces turns the no-break spaces of text pasted from a page into ones
// that YAML takes for spaces. From its first quote on, a line is left alone.
func plainSpaces(text []byte) (plain []byte) {
	for line := range bytes.Lines(text) {
		quote := bytes.IndexAny(line, `"'`)
		if quote < 0 {
			quote = len(line)
		}
		plain = append(append(plain, bytes.ReplaceAll(line[:quote], []byte("\u00a0"), []byte(" "))...), line[quote:]...)
	}
	return plain
}

func (f *file) readSetting(s setting, e entry) error {
	if s.kind == kindList && e.node.Kind == yaml.SequenceNode {
		var items []string
		if e.node.Decode(&items) != nil {
			return f.errorf(e.line, "%s takes a list of names", e.key)
		}
		e.node = &yaml.Node{Kind: yaml.ScalarNode, Value: strings.Join(items, ",")}
	}
	if e.node.Kind != yaml.ScalarNode {
		return f.errorf(e.line, "%s takes a single value", e.key)
	}
	v := value{origin: fmt.Sprintf("%s:%d: %s", f.path, e.line, e.key), base: filepath.Dir(f.path)}
	if !isNull(e.node) {
		v.text = strings.TrimSpace(e.node.Value)
	}
	f.values[s.name] = v
	return nil
}

func (f *file) errorf(line int, format string, args ...any) error {
	return fmt.Errorf("%s:%d: %s", f.path, line, fmt.Sprintf(format, args...))
}

// locate adds the line to an error whose text begins with a place in the file, after prefix.
func (f *file) locate(err error, prefix string) error {
	text, longest := strings.TrimPrefix(err.Error(), prefix), ""
	for place := range f.lines {
		if len(place) > len(longest) && strings.HasPrefix(text, place) {
			longest = place
		}
	}
	if longest == "" {
		return fmt.Errorf("%s: %s", f.path, text)
	}
	return f.errorf(f.lines[longest], "%s", text)
}
