package config

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/spf13/pflag"
)

// isolate gives the test an empty home, working directory and environment.
func isolate(t *testing.T) string {
	dir := t.TempDir()
	t.Chdir(dir)
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if strings.HasPrefix(name, "AGENT_SPACES_") || strings.HasPrefix(name, "XDG_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", dir)
	return dir
}

func write(t *testing.T, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
}

func load(args ...string) (Config, error) {
	flags := pflag.NewFlagSet("spaces", pflag.ContinueOnError)
	for _, scope := range []Scope{Global, Sandboxes, Store, Server} {
		AddFlags(flags, scope)
	}
	if err := flags.Parse(args); err != nil {
		return Config{}, err
	}
	return Load(flags)
}

// asSaved returns text as various editors would save it.
func asSaved(text string) map[string]string {
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	little, big := []byte{0xff, 0xfe}, []byte{0xfe, 0xff}
	for _, unit := range utf16.Encode([]rune(crlf)) {
		little, big = append(little, byte(unit), byte(unit>>8)), append(big, byte(unit>>8), byte(unit))
	}
	return map[string]string{
		"plain": text, "BOM and CRLF": "\ufeff" + crlf, "UTF-16LE": string(little), "UTF-16BE": string(big),
		"CR": strings.ReplaceAll(text, "\n", "\r"), "spaced": "\n  " + strings.ReplaceAll(text, "\n", " \t\n\n  "),
	}
}

func TestFlagBeatsVariableBeatsFileBeatsDefault(t *testing.T) {
	home := isolate(t)
	dir, _ := os.UserConfigDir()
	write(t, dir+"/agent-spaces/config.yaml",
		"maxSpaces: 1\npool-size: 1\nmax_memory: 1g\ndatabase: db/x.db\ndataDir: ~/data\nlisten:\n")
	t.Setenv("AGENT_SPACES_MAX_SPACES", "2")
	t.Setenv("AGENT_SPACES_POOL_SIZE", "2")
	got, err := load("--max-spaces", "3")
	want := Config{
		MaxSpaces: 3, MaxSnapshots: 100, MaxTasks: 8, MaxRequests: 10000, RequestMemoryMB: 512,
		IdleSleep: 10 * time.Minute, AllowRoot: true, WarmStart: true, PoolSize: 2,
		Database: dir + "/agent-spaces/db/x.db", DataDir: home + "/data",
		Backend: "auto", Listen: "127.0.0.1:3000", LogFormat: "auto", ShutdownGrace: 30 * time.Second,
	}
	want.WarmStart = true
	want.Ceilings.MemoryMB, want.Kubernetes.GuestImage = 1024, "agent-spaces-guest:dev"
	want.Catalog = got.Catalog
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestAConfigFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	isolate(t)
	for name, text := range asSaved("# mine\nlisten :  8080\nallowWeakLimits: yes\n") {
		write(t, "c.yaml", text)
		got, err := load("--config", "c.yaml")
		if err != nil || got.Listen != "127.0.0.1:8080" || !got.AllowWeakLimits {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAMistakeInTheFileIsNamedWithItsLine(t *testing.T) {
	isolate(t)
	for text, want := range map[string]string{
		"listen: 1\n\nmaxSpace: 3":          `c.yaml:3: unknown key "maxSpace"; did you mean "maxSpaces"?`,
		"listen: 1\n---\nlisen: 2":          `c.yaml:3: unknown key "lisen"; did you mean "listen"?`,
		"maxSpaces: many":                   `c.yaml:1: maxSpaces is "many": want a whole number`,
		"maxSpaces: 1\nmax-spaces: 2":       "c.yaml:2: max-spaces is given twice",
		"listen: [a, b]":                    "c.yaml:1: listen takes a single value",
		"listen:3000":                       "with a space after the colon",
		"database: mysql://u:secret@db/one": `"mysql://u:xxxxx@db/one": want the path of a SQLite file`,
		"database: pg://u:s/e@c%t@db/one":   `"pg://u:xxxxx@db/one": want`,
		"database: pg://db/one?password=s":  `"pg://db/one?password=xxxxx": want`,
		"database: postgres:/u:secret@db":   `"postgres:/u:xxxxx@db": want`,
		"database: host=db password=secret": `"host=db password=xxxxx": want`,
	} {
		write(t, "c.yaml", text)
		if _, err := load("--config", "c.yaml"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
	if _, err := load("--config", "missing.yaml"); err == nil {
		t.Error("a missing file that was asked for is no error")
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range new(Config).settings() {
		if row := "| `--" + s.name + "` | `" + s.key() + "` |"; !strings.Contains(string(page), row) {
			t.Errorf("no row %s", row)
		}
	}
}

func TestSizesAndDurationsReadAsPeopleTypeThem(t *testing.T) {
	for text, want := range map[string]int{
		"512": 512, "512m": 512, "512MiB": 512, " 512 MB ": 512, "512Mi": 512,
		"1.5G": 1536, "2048k": 2, "1048576b": 1, "1t": 1 << 20,
		"": 0, "0": 0, "-1": 0, "m": 0, "1,5g": 0, "1x": 0, "1g2": 0, "99999999t": 0, "NaN": 0,
	} {
		if got, err := ParseMegabytes(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("size %q: got %d, %v", text, got, err)
		}
	}
	for text, want := range map[string]time.Duration{
		"90": 90 * time.Second, "1.5s": 1500 * time.Millisecond, "2m": 2 * time.Minute, "2 Min": 2 * time.Minute,
		"1h 30m": 90 * time.Minute, "250ms": 250 * time.Millisecond, "1d": 24 * time.Hour, ".5": 500 * time.Millisecond,
		"": 0, "-1s": 0, "soon": 0, "1h30": 0, "1 2": 0, "1,5s": 0, "999999999d": 0,
	} {
		if got, err := ParseDuration(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("duration %q: got %v, %v", text, got, err)
		}
	}
}

func TestConfigPastedFromAPageReadsTheSame(t *testing.T) {
	path := filepath.Join(isolate(t), "config.yaml")
	write(t, path, "maxSpaces:\u00a07\nimage:\u00a0 \"a\u00a0b\"\n")
	if config, err := load("--config", path); err != nil || config.MaxSpaces != 7 || config.Image != "a\u00a0b" {
		t.Errorf("got %+v, %v", config, err)
	}
}
