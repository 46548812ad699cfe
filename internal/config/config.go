// Package config reads the settings of the spaces command from flags,
// variables and a YAML file, and its credentials from variables and .env files.
package config

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/spf13/pflag"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

// A Config holds every setting. The table in settings.go describes them.
type Config struct {
	DataDir         string
	Backend         string
	Runtime         string
	Image           string
	AllowImages     []string
	GuestPath       string
	WarmStart       bool
	Preload         []string
	Database        string
	Listen          string
	AdvertiseURL    string
	TLSCert, TLSKey string
	PreviewDomain   *url.URL
	MaxSpaces       int
	MaxSnapshots    int
	MaxTasks        int
	MaxRequests     int
	RequestMemoryMB int
	// KeyShare and KeyRate are zero unless they are given.
	KeyShare, KeyRate int
	Retention         time.Duration
	PoolSize          int
	IdleSleep         time.Duration
	KeepFrozen        time.Duration
	AllowRoot         bool
	AllowWeakLimits   bool
	// Ceilings has a zero wherever the machine's size is the bound.
	Ceilings      protocol.Limits
	LogLevel      slog.Level
	LogFormat     string
	ShutdownGrace time.Duration
	Kubernetes    Kubernetes
	Sections
	// Catalog holds the presets with Policies and PolicyCeiling.
	Catalog *policy.Catalog
	// SecretsKey is what SecretsKeyVariable held.
	SecretsKey string
}

// AddFlags defines the flags of a scope's settings, for Load to read.
func AddFlags(flags *pflag.FlagSet, scope Scope) {
	if scope == Global {
		flags.Var(&flagValue{kind: kindPath}, fileFlag,
			"YAML config file (default agent-spaces/config.yaml in the user's config directory)")
	}
	for _, s := range flagSettings() {
		switch {
		case s.scope != scope:
		case s.kind == kindBool:
			flags.Bool(s.name, s.fallback == "true", s.help)
		default:
			flags.Var(&flagValue{text: s.fallback, kind: s.kind}, s.name, s.help)
		}
	}
}

// flagSettings is built once, since every start of the program adds the flags of all its commands.
var flagSettings = sync.OnceValue(new(Config).settings)

// A flagValue stays text until Load, so that every source is parsed alike.
type flagValue struct {
	text string
	kind kind
}

func (v *flagValue) String() string { return v.text }
func (v *flagValue) Type() string   { return string(v.kind) }
func (v *flagValue) Set(text string) error {
	if v.kind == kindList && v.text != "" { // the flag may be repeated
		text = v.text + "," + text
	}
	v.text = text
	return nil
}

// A value is what one source says of a setting. Empty text says nothing.
type value struct {
	text string
	// origin names the source in errors.
	origin string
	// base is the directory that a relative path starts from.
	base string
}

// Load returns the settings. For each, the strongest source wins: flag,
// variable, config file, default. It unsets SecretsKeyVariable.
func Load(flags *pflag.FlagSet) (Config, error) {
	var config Config
	settings := config.settings()
	file, err := readFile(cmp.Or(fromFlag(flags, fileFlag), fromVariable(fileVariable)).text,
		settings, &config.Sections)
	if err != nil {
		return Config{}, err
	}
	if err := config.resolveSections(filepath.Dir(file.path)); err != nil {
		return Config{}, file.locate(err, "")
	}
	for _, s := range settings {
		// A value that loses is checked too: a mistake should show now, not once the override is gone.
		for _, v := range []value{
			{text: s.fallback}, file.values[s.name], fromVariable(s.variable()), fromFlag(flags, s.name),
		} {
			if err := s.apply(v); err != nil {
				return Config{}, err
			}
		}
	}
	if config.SecretsKey, err = takeSecretsKey(); err != nil {
		return Config{}, err
	}
	if config.DataDir == "" {
		config.DataDir, err = datadir.Default()
	}
	return config, err
}

// resolveSections checks the structured sections, and makes their paths absolute, starting from base.
func (c *Config) resolveSections(base string) (err error) {
	if c.Catalog, err = policy.NewCatalog(c.Policies, c.PolicyCeiling); err != nil {
		return err
	}
	if err := c.Network.check(); err != nil {
		return err
	}
	if err := c.Volumes.resolve(base); err != nil {
		return err
	}
	return c.MCPServers.resolve(base)
}

func fromFlag(flags *pflag.FlagSet, name string) value {
	if !flags.Changed(name) || flags.Lookup(name).Value.String() == "" {
		return value{}
	}
	return value{text: flags.Lookup(name).Value.String(), origin: "--" + name}
}

func fromVariable(name string) value {
	return value{text: strings.TrimSpace(os.Getenv(name)), origin: name}
}

func (s setting) apply(v value) (err error) {
	text := v.text
	if text == "" {
		return nil
	}
	if s.kind == kindPath {
		text, err = resolvePath(text, v.base)
	}
	if err == nil {
		err = s.set(text)
	}
	if err != nil {
		return fmt.Errorf("%s is %q: %w", v.origin, withoutPassword(v.text), err)
	}
	return nil
}

// These also match a malformed URL, since that is the kind that an error quotes.
var (
	passwordOfUser  = regexp.MustCompile(`(?s)^((?:[^:/]*:/+)?[^:]*:).*@`)
	passwordSetting = regexp.MustCompile(`(?is)(password\s*=).*`)
)

func withoutPassword(text string) string {
	return passwordOfUser.ReplaceAllString(passwordSetting.ReplaceAllString(text, "${1}xxxxx"), "${1}xxxxx@")
}

// resolvePath expands a leading ~, which no shell has done in a file or after "--flag=".
func resolvePath(path, base string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		home, err := os.UserHomeDir()
		return filepath.Join(home, path[1:]), err
	}
	if filepath.IsAbs(path) || strings.Contains(path, "://") {
		return path, nil
	}
	return filepath.Join(base, path), nil
}
