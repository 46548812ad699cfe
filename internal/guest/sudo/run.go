//go:build linux

package sudo

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/wire"
)

// Elevated is the process that the guest starts as root. It returns an exit code, unless it becomes the command.
func Elevated() int {
	unix.CloseOnExec(dirFD)
	unix.CloseOnExec(callerFD)
	text, err := io.ReadAll(os.NewFile(callerFD, "caller"))
	if err != nil {
		return report(0, err)
	}
	c, err := decodeCaller(string(text))
	if err != nil {
		return report(0, err)
	}
	var tag unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_RSS, &tag) // cannot fail
	tag.Cur = c.tag
	if err := errors.Join(unix.Setrlimit(unix.RLIMIT_RSS, &tag), unix.Fchdir(dirFD)); err != nil {
		return report(0, err)
	}
	return report(0, run(c))
}

// run does, as root, what the caller's arguments say.
func run(c caller) error {
	o, err := parse(c.args)
	switch {
	case err != nil:
		return err
	case o.has("h"):
		fmt.Println(usage)
		return nil
	case o.has("V"):
		fmt.Println("Sudo of Agent Spaces")
		return nil
	case len(o.command) == 0 && o.has("l"):
		fmt.Printf("User %s may run the following commands:\n    (ALL : ALL) NOPASSWD: ALL\n", c.name())
		return nil
	case o.has("vK") && (len(o.command) > 0 || o.has("is")):
		return errors.New("-v and -K take no command\n" + usage)
	case len(o.command) == 0 && o.has("vkK") && !o.has("is"):
		return nil
	case len(o.command) == 0 && !o.has("is"):
		return errors.New("no command\n" + usage)
	}

	target, err := findTarget(c, o)
	if err != nil {
		return err
	}
	env := environment(c, o, &target)
	if c.terminal {
		_ = unix.Fchown(0, int(target.UID), -1) // for programs that open their terminal by name
	}
	unix.Umask(c.umask | 0o022)
	if err := target.Become(); err != nil {
		return fmt.Errorf("become %s: %w", target.Name, err)
	}
	if o.has("i") {
		if err := os.Chdir(target.Home); err != nil {
			fmt.Fprintln(os.Stderr, "sudo:", err)
		}
	}
	if o.has("D") {
		if err := os.Chdir(o.given['D']); err != nil {
			return err
		}
	}
	return start(o, env)
}

// findTarget takes #NUMBER for an id. With only a group named, the user stays the caller.
func findTarget(c caller, o options) (account.Account, error) {
	user := cmp.Or(strings.TrimPrefix(o.given['u'], "#"), "root")
	if !o.has("g") {
		return account.Lookup(user)
	}
	if !o.has("u") {
		user = strconv.Itoa(c.uid)
	}
	return account.Lookup(user + ":" + strings.TrimPrefix(o.given['g'], "#"))
}

// keptVariables are the patterns of those that a command keeps without -E: the usual ones about the
// terminal and the language, and those by which a space reaches its proxy and sizes its programs.
var keptVariables = []string{
	"PATH", "TERM", "COLORTERM", "LS_COLORS", "DISPLAY", "TZ", "LANG", "LANGUAGE", "LC_*", "EMAIL",
	"*_PROXY", "*_proxy", "PIP_*", "NPM_CONFIG_*", "PYTHONUNBUFFERED", "*_THREADS", "*_CPU_COUNT", "GOMAXPROCS",
}

func environment(c caller, o options, target *account.Account) map[string]string {
	env := map[string]string{}
	patterns := slices.Concat([]string{"HOME", "SHELL"}, keptVariables, o.preserved)
	for _, variable := range c.env {
		name, value, _ := strings.Cut(variable, "=")
		namesTrustStore := strings.Contains(value, wire.TrustDir+"/")
		if o.has("E") || namesTrustStore || slices.ContainsFunc(patterns, func(pattern string) bool {
			matched, _ := path.Match(pattern, name)
			return matched
		}) {
			env[name] = value
		}
	}
	home := env["HOME"]
	target.SetEnv(env)
	if home != "" && !o.has("Hi") && (o.has("E") || slices.Contains(o.preserved, "HOME") || c.uid == int(target.UID)) {
		env["HOME"] = home
	}
	if env["SHELL"] == "" || o.has("i") || !o.has("Es") {
		env["SHELL"] = cmp.Or(target.Shell, "/bin/sh")
	}
	for dir := range strings.SplitSeq(wire.SystemPath, ":") {
		if !slices.Contains(strings.Split(env["PATH"], ":"), dir) {
			env["PATH"] = strings.TrimPrefix(env["PATH"]+":"+dir, ":")
		}
	}
	env["SUDO_USER"], env["SUDO_UID"], env["SUDO_GID"] = c.name(), strconv.Itoa(c.uid), strconv.Itoa(c.gid)
	for _, assignment := range o.assignments {
		name, value, _ := strings.Cut(assignment, "=")
		env[name] = value
	}
	return env
}

// start becomes the command, or leaves it running in the background.
func start(o options, env map[string]string) error {
	argv := o.command
	if o.has("is") {
		argv = []string{env["SHELL"]}
		if len(o.command) > 0 {
			argv = append(argv, "-c", shellLine(o.command))
		}
	}
	if err := os.Setenv("PATH", env["PATH"]); err != nil {
		return err
	}
	program, err := exec.LookPath(argv[0])
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s: command not found", argv[0])
	case err != nil:
		return fmt.Errorf("%s: %w", argv[0], errors.Unwrap(err))
	case o.has("l"):
		fmt.Println(strings.Join(append([]string{program}, argv[1:]...), " "))
		return nil
	case o.has("i"):
		argv[0] = "-" + path.Base(program) // which makes it a login shell
	}
	launch := syscall.Exec
	if o.has("b") {
		launch = startInBackground
	}
	err = launch(program, argv, wire.Environ(env))
	if errors.Is(err, unix.ENOEXEC) { // a script with no #! line
		err = launch("/bin/sh", append([]string{"sh", program}, argv[1:]...), wire.Environ(env))
	}
	if err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}

func startInBackground(program string, argv, env []string) error {
	_, err := syscall.ForkExec(program, argv,
		&syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{Setsid: true}})
	return err
}

// shellLine quotes the words for -i and -s. As in other sudos, the shell still expands $NAME.
func shellLine(words []string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "`", "\\`", "$(", `\$(`, "${", `\${`, "$[", `\$[`)
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = `"` + escape.Replace(word) + `"`
	}
	return strings.Join(quoted, " ")
}
