//go:build linux

package sudo

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/account"
)

// A caller is what the command takes over from the process that ran sudo.
type caller struct {
	uid, gid, umask int
	// tag is the proc.Tag of the caller's command, whose timeout must end this one too.
	tag uint64
	// terminal says that the command has a new terminal.
	terminal  bool
	args, env []string
}

func currentCaller() caller {
	var tag unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_RSS, &tag) // cannot fail
	return caller{
		uid: os.Getuid(), gid: os.Getgid(), umask: unix.Umask(0o022), tag: tag.Cur,
		args: os.Args[1:], env: os.Environ(),
	}
}

func (c caller) name() string {
	found, _ := account.Lookup(strconv.Itoa(c.uid)) // a number needs no entry
	return found.Name
}

// encode separates with NUL, since arguments and variables may hold any other byte.
func (c caller) encode() string {
	numbers := fmt.Sprint(c.uid, c.gid, c.umask, c.tag, c.terminal, len(c.args))
	return strings.Join(slices.Concat([]string{numbers}, c.args, c.env), "\x00")
}

func decodeCaller(text string) (c caller, err error) {
	parts := strings.Split(text, "\x00")
	var count uint
	_, err = fmt.Sscan(parts[0], &c.uid, &c.gid, &c.umask, &c.tag, &c.terminal, &count)
	if err != nil || count >= uint(len(parts)) {
		return c, unix.EBADMSG
	}
	c.args, c.env = parts[1:1+count], parts[1+count:]
	return c, nil
}
