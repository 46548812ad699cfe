package sandboxtest

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/pem"
	"os"
	"path/filepath"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// nothingHoldsTheValue has a host echo the secrets to a program that keeps the reply, and then searches. The
// search is on the host, since telling the space what to look for would put it there. A second, planted value takes
// the same way without being a secret, and must be found everywhere: otherwise finding nothing proves nothing.
func (s *secretsSuite) nothingHoldsTheValue(sub subject) {
	planted := rand.Text()
	holder := sub.spawnWith(protocol.ProcessOptions{
		Command: "python3 -S -c " + quote(source("keep_echo.py")), Env: map[string]string{"PLANTED": planted},
	})
	defer holder.remove()
	holder.waitForOutput("ready")
	sub.output("cat kept") // for the history
	s.log.Debug("planted", "value", planted)

	const archive = "tar -c --ignore-failed-read /workspace /home/agent /tmp /var/tmp /dev/shm /etc/ssl 2>/dev/null; true"
	places := map[string][]byte{
		"the space's files": sub.rawOutput(archive),
		"its environments":  sub.rawOutput("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; true"),
		"the database":      readAll(sub, filepath.Join(s.records, "secrets.db*")),
		"the log":           readAll(sub, filepath.Join(s.records, "log")),
	}
	if s.backend.Traits().Backend == "native" {
		places["the guest's memory"], places["the workload's memory"] = readMemory(sub)
	}
	authority, err := s.service.Secrets().Authority(sub.Context())
	must(sub, err)
	certificate, rest := pem.Decode(authority.Marshal())
	key, _ := pem.Decode(rest)
	if !s.backend.Traits().NoSnapshots {
		saved := s.newSpace(sub.T, sub.snapshot("with-secrets"))
		places["a snapshot"] = saved.rawOutput(archive)
		if bytes.Contains(places["a snapshot"], lastFullLine(certificate)) {
			sub.Error("a snapshot holds the authority")
		}
		// Nor does a space with no secret get any of it.
		saved.expect("ls -A /dev/shm; env | grep -e /dev/shm -e spaces_secret; true", "")
	}
	if !bytes.Contains(places["the space's files"], lastFullLine(certificate)) {
		sub.Error("the search does not find the authority's certificate, so it would not find its key")
	}

	for place, content := range places {
		if !bytes.Contains(content, []byte(planted)) {
			sub.Errorf("the search misses the planted value in %s", place)
		}
		for name, needle := range map[string][]byte{
			"the token": []byte(s.site.token), "the API key": []byte(s.site.apiKey),
			"the token, as Basic": base64.StdEncoding.AppendEncode(nil, []byte("x:"+s.site.token)),
			"the authority's key": key.Bytes, "the authority's key, as PEM": lastFullLine(key),
		} {
			if bytes.Contains(content, needle) {
				sub.Errorf("%s is in %s", name, place)
			}
		}
	}
}

// lastFullLine returns a line of a block's PEM that no other block has. The first lines of many are the same.
func lastFullLine(block *pem.Block) []byte {
	const bytesPerLine = 48
	end := len(block.Bytes) / bytesPerLine * bytesPerLine
	return base64.StdEncoding.AppendEncode(nil, block.Bytes[end-bytesPerLine:end])
}

// rawOutput returns all that a command prints, and leaves it out of the history.
func (s subject) rawOutput(command string) []byte {
	s.Helper()
	var printed bytes.Buffer
	must(s, errorOf(s.space().Exec(s.Context(), space.Command{
		Argv: []string{"sh", "-c", command}, Stdout: &printed, Timeout: waitTimeout,
	})))
	return printed.Bytes()
}

func readAll(s subject, pattern string) (all []byte) {
	s.Helper()
	names, err := filepath.Glob(pattern)
	must(s, err)
	for _, name := range names {
		content, err := os.ReadFile(name)
		must(s, err)
		all = append(all, content...)
	}
	return all
}
