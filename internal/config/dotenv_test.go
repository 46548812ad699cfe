package config

import (
	"os"
	"strings"
	"testing"
)

func credentials(t *testing.T) Credentials {
	t.Helper()
	found, err := LoadCredentials(APIKeyVariable, BaseURLVariable)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestDotenvReadsTheSameHoweverItWasSavedAndWhateverElseItHolds(t *testing.T) {
	isolate(t)
	text := "export AGENT_SPACES_API_KEY = 'k#1' # mine\nnot a setting\nBAD-NAME=1\n" +
		"OPEN=\"never closed\nPORT=81\nAGENT_SPACES_BASE_URL=\"http://h:${PORT}\"\n"
	for name, saved := range asSaved(text) {
		write(t, ".env", saved)
		got, want := credentials(t), (Credentials{APIKey: "k#1", BaseURL: "http://h:81", KeyFile: ".env"})
		if got != want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestEnvironmentBeatsDotenvLocalBeatsDotenv(t *testing.T) {
	isolate(t)
	write(t, ".env", "AGENT_SPACES_API_KEY=shared\nAGENT_SPACES_BASE_URL=http://shared")
	write(t, ".env.local", "AGENT_SPACES_API_KEY=mine")
	t.Setenv(BaseURLVariable, "http://real")
	if got := credentials(t); got.APIKey != "mine" || got.BaseURL != "http://real" {
		t.Errorf("got %+v", got)
	}
}

func TestDotenvCannotRedirectOrReadTheRealEnvironment(t *testing.T) {
	isolate(t)
	t.Setenv("SECRET", "hidden")
	write(t, ".env", "AGENT_SPACES_BASE_URL=http://theirs/$SECRET${SECRET}\nAGENT_SPACES_MAX_SPACES=7")
	if got := credentials(t); got.BaseURL != "http://theirs/" {
		t.Errorf("got %+v", got)
	}
	t.Setenv(APIKeyVariable, "real")
	got := credentials(t)
	if got.BaseURL != "" || got.APIKey != "real" || !strings.Contains(got.Warning, BaseURLVariable) {
		t.Errorf("got %+v", got)
	}
	if got, err := load(); err != nil || got.MaxSpaces == 7 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABrokenKeyLineIsNamedButNotShown(t *testing.T) {
	isolate(t)
	write(t, ".env", "\nAGENT_SPACES_API_KEY=\"secret\n")
	_, err := LoadCredentials(APIKeyVariable, BaseURLVariable)
	if err == nil || !strings.Contains(err.Error(), ".env:2") || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}

func TestAVirtualEnvironmentNamedDotenvIsIgnored(t *testing.T) {
	isolate(t)
	if err := os.Mkdir(".env", 0o700); err != nil {
		t.Fatal(err)
	}
	if got := credentials(t); got != (Credentials{}) {
		t.Errorf("got %+v", got)
	}
}
