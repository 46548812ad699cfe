//go:build linux

package session

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/proc"
	"github.com/agent-spaces/spaces/internal/wire"
)

//go:embed setup.sh
var setup string

// startTimeout is how long a new shell may take to answer.
const startTimeout = 10 * time.Second

func isBash(shell string) bool { return path.Base(shell) == "bash" }

// interactiveArgv returns the arguments that make the shell at a path a session's.
func interactiveArgv(shell string) []string {
	if isBash(shell) {
		return []string{shell, "--norc", "--noediting", "+m", "-i"}
	}
	return []string{shell, "+m", "-i"}
}

// A shell is the process of a session. It has only its three standard descriptors, so that commands
// can keep any other: 0 is the socket, 1 is /dev/null, and 2 is the reading end of the input pipe.
type shell struct {
	process *proc.Process
	spawner *proc.Spawner
	// user is as the commands name it.
	user      string
	account   *account.Account
	bash      bool
	startedAt time.Time
	socket    *os.File
	replies   chan reply
	// input is the reading end of the pipe that each command's stdin comes through. Both sides open it anew
	// through /proc for each. A FIFO would not do: opening /dev/stdin would block once its writer had closed.
	input *os.File

	// state is as of the shell's last answer.
	state atomic.Pointer[state]

	// The rest belongs to the command that has the session's turn.
	// asked numbers the questions for an exit status, and status is the last command's.
	asked, status int
	// env is the environment that the space last gave its commands.
	env map[string]string
}

// A reply answers the question with that number.
type reply struct {
	number, status int
	// exports is what export -p printed.
	exports string
}

func startShell(space Space, request wire.Command) (*shell, error) {
	sh := &shell{
		spawner: space.Spawner, user: request.User, startedAt: time.Now(), replies: make(chan reply), env: request.Env,
		account: space.User, bash: isBash(space.Shell),
	}
	var theirs []*os.File
	err := sh.account.Do(func() (err error) {
		theirs, err = sh.openStreams()
		return err
	})
	defer wire.CloseFiles(theirs...)
	if err != nil {
		err = &wire.Error{Reason: wire.Exhausted, Message: fmt.Sprintf(
			"cannot open a session's pipes: %v; end some of the space's processes", err)}
	} else {
		sh.process, err = space.Launch(interactiveArgv(space.Shell), append(theirs, sh.input))
	}
	if err != nil {
		wire.CloseFiles(sh.socket, sh.input)
		return nil, err
	}
	go sh.readReplies()
	go func() {
		<-sh.process.Done()
		wire.CloseFiles(sh.socket, sh.input)
	}()
	sh.ask(setup + "\n")
	if !sh.await(startTimeout) || !sh.alive() {
		sh.kill()
		return nil, errors.New("the session's shell did not start; check that the image's bash or sh can run with -i")
	}
	sh.status = 0
	return sh, nil
}

// openStreams returns the shell's stdin and stdout.
func (sh *shell) openStreams() (theirs []*os.File, _ error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	sh.socket, theirs = wire.Pollable(ends[0]), []*os.File{os.NewFile(uintptr(ends[1]), "socket")}
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
		return theirs, err
	}
	sh.input = os.NewFile(uintptr(ends[0]), "pipe")
	_ = unix.Close(ends[1])
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	return append(theirs, null), err
}

func (sh *shell) readReplies() {
	for records := bufio.NewReader(sh.socket); ; {
		record, err := readRecord(records)
		if err != nil {
			return
		}
		line, exports, _ := strings.Cut(record, "\n")
		r := reply{exports: exports}
		if _, err := fmt.Sscan(line, &r.number, &r.status); err != nil {
			continue
		}
		select {
		case sh.replies <- r:
		case <-sh.process.Done():
			return
		}
	}
}

// readRecord reads up to a NUL. Of a record that is too long for a state, it keeps only enough to show that.
func readRecord(in *bufio.Reader) (string, error) {
	var record []byte
	for {
		part, err := in.ReadSlice(0)
		if len(record) <= 2*maxStateBytes {
			record = append(record, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return strings.TrimSuffix(string(record), "\x00"), err
		}
	}
}

// alive is false for nil.
func (sh *shell) alive() bool {
	if sh == nil {
		return false
	}
	select {
	case <-sh.process.Done():
		return false
	default:
		return true
	}
}

// run has the shell source a script, and asks for its exit status.
func (sh *shell) run(script string) {
	// bash drops the rest of a line that was interrupted, so the question has its own. BusyBox would read
	// that line ahead, and leave it in the stdin buffer of the programs that it runs with no exec.
	separator := "; "
	if sh.bash {
		separator = "\n"
	}
	sh.ask(`\command . ` + script + separator)
}

// ask sends text, and then a new question for the last exit status. Earlier questions no longer count.
func (sh *shell) ask(text string) {
	sh.asked++
	sh.repeat(text)
}

// repeat is ask with the same number. If the write fails, the shell has ended or will time out.
func (sh *shell) repeat(text string) {
	_ = sh.socket.SetWriteDeadline(time.Now().Add(time.Second))
	_, _ = fmt.Fprintf(sh.socket, "%s\\__spaces_end %d\n", text, sh.asked)
}

// answers reports whether a reply is to the last question, and if so notes its status and its state.
func (sh *shell) answers(r reply) bool {
	if r.number == sh.asked {
		sh.status = r.status
		sh.state.Store(&state{script: r.exports, env: sh.env})
	}
	return r.number == sh.asked
}

// await reports whether the shell answers the last question in time, or ends.
func (sh *shell) await(timeout time.Duration) bool {
	for late := time.After(timeout); ; {
		select {
		case r := <-sh.replies:
			if sh.answers(r) {
				return true
			}
		case <-sh.process.Done():
			return true
		case <-late:
			return false
		}
	}
}

// openInput returns a new writing end of the input pipe, which it empties of what the last command left unread.
func (sh *shell) openInput() (*os.File, error) {
	raw, err := sh.input.SyscallConn()
	if err != nil {
		return nil, err
	}
	var writer *os.File
	var openErr error
	err = raw.Control(func(fd uintptr) {
		// Not a read until EOF, which the workload could put off for ever.
		unread, _ := unix.IoctlGetInt(int(fd), unix.TIOCINQ)
		name := "/proc/self/fd/" + strconv.Itoa(int(fd))
		if reader, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0); err == nil {
			_ = reader.SetReadDeadline(time.Now().Add(time.Second))
			_, _ = io.CopyN(io.Discard, reader, int64(unread))
			_ = reader.Close()
		}
		writer, openErr = os.OpenFile(name, os.O_WRONLY|unix.O_NONBLOCK, 0)
	})
	return writer, errors.Join(err, openErr)
}

// kill ends the shell, with all that its commands started.
func (sh *shell) kill() {
	sh.spawner.KillWithLoans(sh.process)
	select {
	case <-sh.process.Done():
	case <-time.After(time.Second): // it is dead, and only the reaper is late
	}
}
