package sandboxtest

import (
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

// apt runs on a backend that gives a root, and whose image has Debian's package database.
func (s *suite) apt(t *testing.T) {
	dir := t.TempDir()
	web := httptest.NewServer(http.FileServer(http.Dir(dir)))
	defer web.Close()
	host := "one.test:" + strconv.Itoa(web.Listener.Addr().(*net.TCPAddr).Port)
	options := allowing(host)
	options.Sudo = true
	s.test(t, "AptInstallsFromARepositoryOnTheNetwork", options, func(s subject) {
		build := shell("sh")
		build.Stdin = source("make_repository.sh")
		s.succeed(build)
		for _, name := range []string{"Packages", "greet.deb", "greet-data.deb"} {
			file, err := s.space().Files().Read(s.Context(), "repository/"+name, protocol.Base64)
			must(s, err)
			content, err := base64.StdEncoding.DecodeString(file.Content)
			must(s, err)
			must(s, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		event := s.succeed(shell(`set -e; rm -r ./*; sudo rm -f /etc/apt/sources.list.d/*
			echo 'deb [trusted=yes] http://` + host + `/ ./' | sudo tee /etc/apt/sources.list
			sudo apt-get update; sudo apt-get install -y greet`))
		// apt warns if it cannot download as its own user, for one.
		if strings.Contains(event.Stderr, "W: ") {
			s.Errorf("apt complained:\n%s", event.Stderr)
		}
		s.expect("greet; stat -c '%U:%G %a' /usr/bin/greet", "hello\ngreeter:greeter 2755")
		s.expect("sudo apt-get remove -y greet-data >/dev/null; ls /usr/bin/greet /usr/share/greet 2>/dev/null; true", "")
	})
}
