package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"

	"github.com/agent-spaces/spaces/internal/textfile"
)

const (
	fileFlag     = "config"
	fileVariable = "AGENT_SPACES_CONFIG"
)

// readFile returns a config file's values by setting name. An empty path means
// the default file, which need not exist.
func readFile(path string, settings []setting) (map[string]value, error) {
	if path == "" {
		dir, err := os.UserConfigDir()
		if err != nil {
			return nil, nil // without a home there is no default file
		}
		path = filepath.Join(dir, "agent-spaces", "config.yaml")
		// After su or setpriv, HOME may be a directory that this user cannot enter.
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
			return nil, nil
		}
	}
	path, err := resolvePath(path, "")
	if err != nil {
		return nil, err
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("read the config file: %w", err)
	}
	values := map[string]value{}
	// Settings after a stray "---" count too, rather than being dropped in silence.
	for decoder := yaml.NewDecoder(bytes.NewReader(plainSpaces(text))); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return values, nil
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		if err := collect(values, document.Content[0], path, settings); err != nil {
			return nil, err
		}
	}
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

func collect(values map[string]value, mapping *yaml.Node, path string, settings []setting) error {
	if isNull(mapping) {
		return nil
	}
	if mapping.Kind != yaml.MappingNode {
		return fmt.Errorf(`%s:%d: want lines of "key: value", with a space after the colon`, path, mapping.Line)
	}
	for pair := range slices.Chunk(mapping.Content, 2) {
		key, node := pair[0], pair[1]
		if node.Kind == yaml.AliasNode {
			node = node.Alias
		}
		place := fmt.Sprintf("%s:%d", path, key.Line)
		s := nearest(key.Value, settings)
		if distance(key.Value, s) > 0 {
			return fmt.Errorf("%s: unknown key %q; did you mean %q?", place, key.Value, s.key())
		}
		if _, twice := values[s.name]; twice {
			return fmt.Errorf("%s: %s is given twice; keep one", place, key.Value)
		}
		if node.Kind != yaml.ScalarNode {
			return fmt.Errorf("%s: %s takes a single value", place, key.Value)
		}
		v := value{origin: place + ": " + key.Value, base: filepath.Dir(path)}
		if !isNull(node) {
			v.text = strings.TrimSpace(node.Value)
		}
		values[s.name] = v
	}
	return nil
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func nearest(key string, settings []setting) setting {
	return slices.MinFunc(settings, func(a, b setting) int { return distance(key, a) - distance(key, b) })
}

// distance is zero for each of maxSpaces, max-spaces and MAX_SPACES.
func distance(key string, s setting) int {
	key = strings.NewReplacer("-", "", "_", "").Replace(strings.TrimSpace(key))
	return levenshtein.ComputeDistance(strings.ToLower(key), strings.ToLower(s.key()))
}
