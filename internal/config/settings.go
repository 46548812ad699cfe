package config

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/internal/wire/pyimports"
)

// A Scope is the set of commands that offer a setting as a flag.
type Scope int

// The scopes.
const (
	// Global settings matter to every command.
	Global Scope = iota
	// Sandboxes settings matter to commands that start sandboxes.
	Sandboxes
	// Store settings matter to commands that open the server's database.
	Store
	// Server settings matter to the server alone.
	Server
)

// The limits on each key of a server that has several, and is given none.
const (
	DefaultKeyShare = 90
	DefaultKeyRate  = 1000
)

type kind string

// A kind is what a flag's help calls its value.
const (
	kindPath     kind = "path"
	kindName     kind = "name"
	kindAddress  kind = "address"
	kindNumber   kind = "number"
	kindSize     kind = "size"
	kindDuration kind = "duration"
	kindBool     kind = "bool"
	kindList     kind = "list"
)

// A setting has a flag, a variable and a config key, all made from its name.
type setting struct {
	name     string
	scope    Scope
	kind     kind
	fallback string
	help     string
	set      func(text string) error
}

func (c *Config) settings() []setting {
	return append([]setting{
		{
			"data-dir", Global, kindPath, "",
			"where state is kept (default ~/.local/share/agent-spaces)", into(&c.DataDir, verbatim),
		},
		{
			"backend", Sandboxes, kindName, "auto",
			"what isolates spaces: native, docker, kubernetes, or auto for native or else docker",
			into(&c.Backend, oneOf("auto", "native", "docker", "kubernetes")),
		},
		{
			"runtime", Sandboxes, kindName, "",
			"Docker runtime for spaces, such as runsc for gVisor; implies --backend docker", into(&c.Runtime, verbatim),
		},
		{
			"image", Sandboxes, kindName, "",
			"image for spaces that name none (default host, or on Docker the standard image)", into(&c.Image, verbatim),
		},
		{
			"allow-images", Sandboxes, kindList, "",
			"images to pull when a space or a build first names one, as name, repository:* or path/*,...",
			into(&c.AllowImages, parsePullPatterns),
		},
		{
			"guest-path", Sandboxes, kindPath, "",
			"the spaces-guest program (default: beside spaces)", into(&c.GuestPath, verbatim),
		},
		{
			"warm-start", Sandboxes, kindBool, "true",
			"fork Python programs from an interpreter that has started; --warm-start=false starts each anew",
			into(&c.WarmStart, parseBool),
		},
		{
			"preload", Sandboxes, kindList, "",
			"Python modules to import ahead of time without waiting for programs to repeat them, such as pandas,numpy",
			into(&c.Preload, parseModules),
		},
		{
			"database", Store, kindPath, "",
			"SQLite file or postgres:// URL (default spaces.db in the data directory)",
			into(&c.Database, parseDatabase),
		},
		{
			"listen", Server, kindAddress, "127.0.0.1:3000",
			"host:port to listen on; port 0 picks a free one", into(&c.Listen, parseAddress),
		},
		{
			"advertise-url", Server, kindAddress, "",
			"where other replicas reach this one (default: its address on the way to the database)",
			into(&c.AdvertiseURL, parseOrigin),
		},
		{
			"tls-cert", Server, kindPath, "",
			"PEM certificate chain; with --tls-key, serve HTTPS", into(&c.TLSCert, verbatim),
		},
		{"tls-key", Server, kindPath, "", "PEM private key of --tls-cert", into(&c.TLSKey, verbatim)},
		{
			"preview-domain", Server, kindName, "",
			"domain whose subdomains serve previews, such as https://preview.example.com (default: localhost)",
			into(&c.PreviewDomain, parsePreviewDomain),
		},
		{
			"max-spaces", Server, kindNumber, "1000",
			"most spaces that may be live at once", into(&c.MaxSpaces, ParseCount),
		},
		{
			"max-snapshots", Server, kindNumber, "100",
			"most snapshots that a key may hold; an admin has no limit", into(&c.MaxSnapshots, ParseCount),
		},
		{"max-tasks", Server, kindNumber, "8", "most tasks that may be at work at once", into(&c.MaxTasks, ParseCount)},
		{
			"max-requests", Server, kindNumber, "10000",
			"most requests that may be in flight at once, streams included", into(&c.MaxRequests, ParseCount),
		},
		{
			"request-memory", Server, kindSize, "512m",
			"memory for request bodies and buffered events, past which large requests wait or get 429",
			into(&c.RequestMemoryMB, ParseMegabytes),
		},
		{
			"key-share", Server, kindNumber, "",
			fmt.Sprintf("percentage that a key may hold of the spaces, tasks and requests that others "+
				"leave (default %d, given several keys)", DefaultKeyShare), into(&c.KeyShare, parsePercentage),
		},
		{
			"key-rate", Server, kindNumber, "",
			fmt.Sprintf("requests that a key may make in a second (default %d, given several keys)", DefaultKeyRate),
			into(&c.KeyRate, ParseCount),
		},
		{
			"retention", Server, kindDuration, "0",
			"delete runs, audit entries, tasks and destroyed spaces' records this long after they end; 0 for never",
			into(&c.Retention, ParseDuration),
		},
		{
			"idle-sleep", Server, kindDuration, "10m",
			"pause a space that has had no use and no work for this long, freezing any kernels; 0 for never",
			into(&c.IdleSleep, ParseDuration),
		},
		{
			"keep-frozen", Server, kindDuration, "0",
			"end the processes of a space that has been frozen for this long; 0 for never",
			into(&c.KeepFrozen, ParseDuration),
		},
		{
			"allow-root", Server, kindBool, "true",
			"let a space ask to be its own root; --allow-root=false forbids it", into(&c.AllowRoot, parseBool),
		},
		{
			"pool-size", Server, kindNumber, "4",
			"unused sandboxes to keep ready; 0 for none", into(&c.PoolSize, parseCountOrZero),
		},
		{
			"allow-weak-limits", Server, kindBool, "false",
			"serve even where a space's memory or process limit is not enforced by the kernel",
			into(&c.AllowWeakLimits, parseBool),
		},
		{
			"max-memory", Server, kindSize, "", "most memory that a space may ask for (default: the machine's)",
			into(&c.Ceilings.MemoryMB, ParseMegabytes),
		},
		{
			"max-cpus", Server, kindNumber, "",
			"most CPUs that a space may ask for (default: the machine's)", into(&c.Ceilings.CPUs, ParseCPUs),
		},
		{
			"max-processes", Server, kindNumber, "",
			"most processes that a space may ask for (default: the machine's)", into(&c.Ceilings.Processes, ParseCount),
		},
		{
			"max-disk", Server, kindSize, "", "most disk that a space may ask for (default: the data disk's size)",
			into(&c.Ceilings.DiskMB, ParseMegabytes),
		},
		{"log-level", Server, kindName, "info", "debug, info, warn or error", into(&c.LogLevel, parseLevel)},
		{
			"log-format", Server, kindName, "auto",
			"text, json, or auto for text on a terminal", into(&c.LogFormat, oneOf("auto", "text", "json")),
		},
		{
			"shutdown-grace", Server, kindDuration, "30s",
			"how long runs may go on after SIGTERM", into(&c.ShutdownGrace, ParseDuration),
		},
	}, c.Kubernetes.settings()...)
}

// variable returns AGENT_SPACES_MAX_SPACES for max-spaces.
func (s setting) variable() string {
	return "AGENT_SPACES_" + strings.ToUpper(strings.ReplaceAll(s.name, "-", "_"))
}

// key returns maxSpaces for max-spaces.
func (s setting) key() string {
	words := strings.Split(s.name, "-")
	for i, word := range words[1:] {
		words[i+1] = strings.ToUpper(word[:1]) + word[1:]
	}
	return strings.Join(words, "")
}

func into[T any](field *T, parse func(string) (T, error)) func(string) error {
	return func(text string) (err error) {
		*field, err = parse(text)
		return err
	}
}

func verbatim(text string) (string, error) { return text, nil }

func oneOf(choices ...string) func(string) (string, error) {
	return func(text string) (string, error) {
		text = strings.ToLower(text)
		if !slices.Contains(choices, text) {
			return "", fmt.Errorf("want one of %s", strings.Join(choices, ", "))
		}
		return text, nil
	}
}

func parseDatabase(text string) (string, error) {
	scheme, _, isURL := strings.Cut(text, "://")
	// A mistyped URL, or libpq's other form, must not become a file with the password in its name.
	mistyped := strings.Contains(text, "postgres:") ||
		strings.Contains(text, "postgresql:") || passwordSetting.MatchString(text)
	if isURL && scheme != "postgres" && scheme != "postgresql" || !isURL && mistyped {
		return "", errors.New("want the path of a SQLite file, or a postgres:// URL")
	}
	return text, nil
}

func parseOrigin(text string) (string, error) {
	at, err := url.Parse(strings.TrimSuffix(text, "/"))
	if err != nil || at.Scheme != "http" && at.Scheme != "https" ||
		at.Hostname() == "" || at.String() != at.Scheme+"://"+at.Host {
		return "", errors.New("want a scheme, host and port, such as http://10.0.0.5:3000")
	}
	return at.String(), nil
}

// parseAddress takes a bare port to be on loopback, so that nothing is exposed by accident.
func parseAddress(text string) (string, error) {
	if !strings.Contains(text, ":") {
		text = "127.0.0.1:" + text
	}
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return "", errors.New("want host:port, such as 127.0.0.1:3000")
	}
	return text, nil
}

func parseCountOrZero(text string) (int, error) {
	count, err := strconv.Atoi(text)
	if err != nil || count < 0 {
		return 0, errors.New("want a whole number, zero or more")
	}
	return count, nil
}

func parsePercentage(text string) (int, error) {
	percent, err := ParseCount(strings.TrimSuffix(text, "%"))
	if err != nil || percent > 100 {
		return 0, errors.New("want a whole number from 1 to 100")
	}
	return percent, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errors.New("want true or false")
}

func parseModules(text string) ([]string, error) {
	names := strings.Fields(strings.ReplaceAll(text, ",", " "))
	for _, name := range names {
		if !pyimports.Valid(name) {
			return nil, fmt.Errorf(
				"%q is no name of a Python module; give names as in an import, such as pandas,matplotlib.pyplot", name)
		}
	}
	return names, nil
}

func parseLevel(text string) (level slog.Level, err error) {
	if strings.EqualFold(text, "warning") {
		return slog.LevelWarn, nil
	}
	if level.UnmarshalText([]byte(text)) != nil {
		return 0, errors.New("want one of debug, info, warn, error")
	}
	return level, nil
}
