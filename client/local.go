package client

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// A localServer is what `spaces serve` has published in its data directory.
// Fields that it has not published are empty.
type localServer struct{ url, key string }

func findLocalServer(dataDir string) localServer {
	dataDir = cmp.Or(dataDir, os.Getenv("AGENT_SPACES_DATA_DIR"), defaultDataDir())
	if dataDir == "" {
		return localServer{}
	}
	read := func(name string) string {
		text, _ := os.ReadFile(filepath.Join(dataDir, name)) // no server, or another user's
		return strings.TrimSpace(string(text))
	}
	return localServer{url: read("server.url"), key: read("admin.key")}
}

func defaultDataDir() string {
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "agent-spaces")
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".local", "share", "agent-spaces")
}

// isAt reports whether baseURL names this server. The caller should then use
// s.url, as "localhost" may also lead to someone else's listener on ::1.
func (s localServer) isAt(baseURL string) bool {
	return s.url == baseURL || s.url == strings.Replace(baseURL, "//localhost:", "//127.0.0.1:", 1)
}
