package build

import (
	"context"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/internal/linux/passwd"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

const passwdFile, groupFile = "/etc/passwd", "/etc/group"

// hideAgent takes the account that a backend adds to every image out of /etc/passwd and /etc/group. A Dockerfile
// does not expect it, and `useradd -u 1000 app` would fail. restore puts it back, unless its name or id is taken.
func hideAgent(ctx context.Context, guest guestclient.Files, user protocol.User) (restore func() error, err error) {
	users := readLines(ctx, guest, passwdFile)
	// No tool writes * as a password in /etc/passwd, so this is no account that the Dockerfile made.
	prefix := strings.TrimSuffix(passwd.AgentUser("*", ""), "\n")
	index := slices.IndexFunc(users, func(line string) bool { return strings.HasPrefix(line, prefix) })
	var hidden map[string]string
	if index >= 0 && user != protocol.UserAgent {
		hidden = map[string]string{passwdFile: users[index], groupFile: passwd.AgentGroup()}
	}
	for file, entry := range hidden {
		lines := readLines(ctx, guest, file)
		if at := slices.Index(lines, entry); at >= 0 {
			if err := writeLines(ctx, guest, file, slices.Delete(lines, at, at+1)); err != nil {
				return nil, err
			}
		}
	}
	return func() error {
		if slices.ContainsFunc(readLines(ctx, guest, passwdFile), isAnotherAgent) {
			return invalid("the account %s has the id %d in every space; add it with useradd -o -u %[2]d, "+
				"or under another name", wire.User, wire.UID)
		}
		for file, entry := range hidden {
			if lines := readLines(ctx, guest, file); lines != nil && !slices.ContainsFunc(lines, displacesAgent) {
				if err := writeLines(ctx, guest, file, append(lines, entry)); err != nil {
					return err
				}
			}
		}
		return nil
	}, nil
}

// isAnotherAgent finds an account whose files USER agent would not own.
func isAnotherAgent(line string) bool {
	return strings.HasPrefix(line, wire.User+":") && !passwd.HasAgent(line)
}

func displacesAgent(line string) bool {
	fields := strings.Split(line, ":")
	return len(fields) > 2 && (fields[0] == wire.User || fields[2] == strconv.Itoa(wire.UID))
}

// readLines returns a small file's lines, each with its end, or nil for a file that is best left alone.
func readLines(ctx context.Context, guest guestclient.Files, name string) []string {
	const largest = 1 << 20
	file, info, err := guest.Read(ctx, name)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, largest))
	if err != nil || info.Size > largest {
		return nil
	}
	return slices.Collect(strings.Lines(strings.TrimSuffix(string(text), "\n") + "\n"))
}

func writeLines(ctx context.Context, guest guestclient.Files, name string, lines []string) error {
	text := strings.NewReader(strings.Join(lines, ""))
	_, err := guest.Write(ctx, name, text, guestclient.WriteOptions{Overwrite: true})
	return err
}
