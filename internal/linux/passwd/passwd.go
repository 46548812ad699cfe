// Package passwd adds the workload's account, agent, to the text of an image's /etc/passwd and /etc/group.
package passwd

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Root's entries, for an image that has no such files.
const (
	RootUser  = "root:x:0:0:root:/root:/bin/sh\n"
	RootGroup = "root:x:0:\n"
)

// ReadSmall returns the first MiB of a regular file, and nothing for whatever else an image or a workload has
// put in its place.
func ReadSmall(file *os.File) string {
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	content, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return string(content)
}

// AgentUser returns agent's line for /etc/passwd. Git takes the full name for an author's, and refuses an empty one.
func AgentUser(password, shell string) string {
	return fmt.Sprintf("%s:%s:%d:%[3]d:%[1]s:%[4]s:%s\n", wire.User, password, wire.UID, wire.Home, shell)
}

// AgentGroup returns agent's line for /etc/group.
func AgentGroup() string { return fmt.Sprintf("%s:x:%d:\n", wire.User, wire.UID) }

// WithAgent adds agent's entry to either file, in place of any with its name. It goes ahead of any other with its
// id, since getpwuid and getgrgid return the first match.
func WithAgent(file, entry string) string {
	var out strings.Builder
	for line := range strings.Lines(file) {
		name, hasID := parse(line)
		if hasID {
			out.WriteString(entry)
			entry = ""
		}
		if name != wire.User {
			out.WriteString(strings.TrimSuffix(line, "\n") + "\n")
		}
	}
	return out.String() + entry
}

// HasAgent reports whether the first entry with agent's id has its name too.
func HasAgent(file string) bool {
	for line := range strings.Lines(file) {
		if name, hasID := parse(line); hasID {
			return name == wire.User
		}
	}
	return false
}

// AgentLast lets an image's own account with agent's id, such as node, be the one that the id stands for.
func AgentLast(file string) string {
	var others strings.Builder
	agent, shared := "", false
	for line := range strings.Lines(file) {
		line = strings.TrimSuffix(line, "\n") + "\n"
		if name, hasID := parse(line); name == wire.User {
			agent += line
		} else {
			others.WriteString(line)
			shared = shared || hasID && agent != ""
		}
	}
	if !shared {
		return file
	}
	return others.String() + agent
}

// parse returns an entry's name, and whether it has agent's id.
func parse(line string) (name string, hasID bool) {
	fields := strings.SplitN(line, ":", 4)
	return fields[0], len(fields) == 4 && fields[2] == strconv.Itoa(wire.UID)
}
