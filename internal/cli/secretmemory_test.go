package cli_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

// writableMemory returns a process's heap, stacks and environment, or as much as it gets before the process ends.
func writableMemory(dir string) (content []byte) {
	memory, err := os.Open(dir + "/mem")
	if err != nil {
		return nil
	}
	defer memory.Close()
	mappings, _ := os.ReadFile(dir + "/maps")
	for line := range strings.Lines(string(mappings)) {
		var start, end int64
		if _, err := fmt.Sscanf(line, "%x-%x rw", &start, &end); err == nil {
			region := make([]byte, end-start)
			n, _ := memory.ReadAt(region, start)
			content = append(content, region[:n]...)
		}
	}
	return content
}

func TestALocalSecretIsInTheMemoryOfNoOtherProcess(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs root, to read the memory of a guest")
	}
	t.Parallel()
	u, api := newUser(t).with("TOKEN=" + token).withTokenAPI()
	const control = "a variable that the space does get"
	p := u.start("run", "--jobs=2", "--secret", "TOKEN@"+api.host, "--env", "CONTROL="+control, "-")
	send := func(message protocol.Message) { u.must(json.NewEncoder(p.stdin).Encode(message)) }
	u.eventually("a program starts warm", func() bool {
		send(shell("python3 -c pass"))
		return strings.Contains(p.readLine(), `"warm":true`)
	})
	send(shell(api.fetch + " | grep welcome && exec sleep 59"))
	pid := strconv.Itoa(p.cmd.Process.Pid)
	u.eventually("the secret has been used", func() bool { return hasDescendant(pid, "sleep\x0059") })

	var searched string
	controls := 0
	for _, dir := range descendants(pid) {
		line, _ := os.ReadFile(dir + "/cmdline")
		memory := writableMemory(dir)
		if len(memory) > 0 {
			searched += string(line) + "\n"
		}
		if bytes.Contains(memory, []byte(token)) {
			t.Errorf("the token is in the memory of %.80q", line)
		}
		if bytes.Contains(memory, []byte(control)) {
			controls++
		}
	}
	// The guest and the command hold the control; otherwise finding no token proves nothing.
	if controls < 2 || !strings.Contains(searched, "template") || !strings.Contains(searched, ".warm") {
		t.Errorf("found the control in %d of these processes: %q", controls, searched)
	}
}
