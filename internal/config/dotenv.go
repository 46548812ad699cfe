package config

import (
	"fmt"
	"os"
	"strings"

	"github.com/joho/godotenv"

	"github.com/agent-spaces/spaces/internal/config/textfile"
)

// The variables that name a server and give the key to it.
const (
	APIKeyVariable  = "AGENT_SPACES_API_KEY"
	BaseURLVariable = "AGENT_SPACES_BASE_URL"
)

// Credentials are a key and the address that it may be sent to. Either may be empty.
type Credentials struct {
	APIKey  string
	BaseURL string
	// KeyFile is the .env file that gave the key, if one did.
	KeyFile string
	// Warning, unless empty, tells the user of a value that was ignored.
	Warning string
}

// LoadCredentials reads a pair of variables from the environment, else from
// .env.local, else from .env in the working directory. The files may be
// anyone's, so they never choose where a key from the environment is sent.
func LoadCredentials(keyVariable, urlVariable string) (Credentials, error) {
	found := Credentials{APIKey: fromVariable(keyVariable).text, BaseURL: fromVariable(urlVariable).text}
	keyFromEnv := found.APIKey != ""
	var files []dotenv
	files, found.Warning = readDotenvs()
	for _, file := range files {
		var err error
		if found.APIKey == "" {
			found.APIKey, err = file.lookup(keyVariable)
			if found.APIKey != "" {
				found.KeyFile = file.path
			}
		}
		if err == nil && found.BaseURL == "" {
			found.BaseURL, err = file.lookup(urlVariable)
			if keyFromEnv && (found.BaseURL != "" || err != nil) {
				found.BaseURL, err = "", nil
				found.Warning = fmt.Sprintf(
					"ignoring %s in %s, because %s comes from the environment; set both in one place",
					urlVariable, file.path, keyVariable)
			}
		}
		if err != nil {
			return Credentials{}, err
		}
	}
	return found, nil
}

// AgentVariable reads one of the agents' settings from the environment, else
// from .env.local, else from .env. It is not for keys and addresses, which
// LoadCredentials reads in pairs.
func AgentVariable(name string) (string, error) {
	if text := fromVariable(name).text; text != "" {
		return text, nil
	}
	files, _ := readDotenvs() // LoadCredentials gives the warning, once.
	for _, file := range files {
		if text, err := file.lookup(name); text != "" || err != nil {
			return text, err
		}
	}
	return "", nil
}

// DotenvNames returns the names of the files that may hold keys, strongest first.
func DotenvNames() []string { return []string{".env.local", ".env"} }

type dotenv struct{ path, text string }

// readDotenvs returns the working directory's files, strongest first.
func readDotenvs() (files []dotenv, warning string) {
	for _, path := range DotenvNames() {
		// A Python virtual environment is often a directory named .env.
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
			continue
		}
		text, err := textfile.Read(path)
		if err != nil {
			warning = fmt.Sprintf("ignoring %s: %v", path, err)
			continue
		}
		files = append(files, dotenv{path, string(text)})
	}
	return files, warning
}

// lookup returns the last value given to name. The file belongs to other
// programs too, so each line is parsed apart, and only a broken line that sets
// name is an error. "$OTHER" expands from earlier lines alone.
func (d dotenv) lookup(name string) (string, error) {
	var valid strings.Builder
	number := 0
	for line := range strings.Lines(d.text) {
		number++
		left, _, assigns := strings.Cut(line, "=")
		words := strings.Fields(left)
		if !assigns || len(words) == 0 || strings.HasPrefix(words[0], "#") {
			continue
		}
		if _, err := godotenv.Unmarshal(line); err == nil {
			valid.WriteString(line)
		} else if words[len(words)-1] == name {
			// The parser's own message would show the secret.
			return "", fmt.Errorf("%s:%d: cannot read %s; check its quotes", d.path, number, name)
		}
	}
	values, err := godotenv.Unmarshal(valid.String())
	if err != nil {
		return "", fmt.Errorf("%s: cannot read %s; put each variable on a line of its own", d.path, name)
	}
	return strings.TrimSpace(values[name]), nil
}
