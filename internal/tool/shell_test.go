package tool_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/protocol"
)

func TestAModelSeesAProgressBarsLastFrameAndItsWarning(t *testing.T) {
	// tqdm is a package of the system's Python.
	m := newModelIn(t, protocol.SpaceOptions{Env: map[string]string{"PATH": "/usr/bin:/bin"}})
	if m.call("run_shell", args{"command": "python3 -c 'import tqdm'"}).Failed {
		t.Skip("needs tqdm in /usr/bin/python3")
	}
	const start = "import warnings, tqdm\nevery = dict(mininterval=0, miniters=1)\n"
	const loop = "for i in tqdm.tqdm(range(3000), **every):\n  if i == 1500: warnings.warn('halfway ' + str(len(every)))\n"
	for name, code := range map[string]string{
		"plain": start + loop,
		// An event keeps only the first and the last half MiB of these 3 MB.
		"megabytes": start + "every['ncols'] = 1000; every['ascii'] = True\n" + loop,
		"nested":    start + loop + "  if i % 500 == 1: list(tqdm.tqdm(range(20), desc='inner', leave=False, **every))\n",
	} {
		m.write("bar.py", code)
		for _, text := range []string{
			m.sees("run_shell", args{"command": "python3 bar.py", "timeout": 120}, "halfway", "3000/3000").Text,
			m.sees("execute_python", args{"code": code, "timeout": 120}, "halfway", "3000/3000").Text,
		} {
			if strings.Count(text, "/3000") > 2 || strings.ContainsAny(text, "\r\x1b") ||
				strings.Contains(text, "/20 ") || strings.Contains(text, "too large") {
				t.Errorf("%s: got %.3000q", name, text)
			}
		}
	}
}

func TestTheShellKeepsItsStateAndSaysWhenThatIsLost(t *testing.T) {
	m := newModel(t)
	const show = `echo "$PWD $X$Y"`
	m.prepare(`mkdir d; cd d; export X="it's"; Y=2`)
	m.gets("run_shell", args{"command": show}, "/workspace/d it's2\n[exit code 0]")
	m.gets("run_shell", args{"command": show, "session": "other"}, "/workspace \n[exit code 0]")
	m.sees("run_shell", args{"command": show, "background": true, "timeout": 60}, "/workspace/d it's\n")

	// A call that another waits for must not queue behind it.
	waiting := make(chan struct{})
	go func() {
		defer close(waiting)
		m.prepare("touch begun; until [ -e go ]; do sleep 0.05; done")
	}()
	m.sees("run_shell", args{"command": "until [ -e d/begun ]; do sleep 0.05; done", "session": "other"}, "code 0")
	m.sees("run_shell", args{"command": show + "; touch go"}, "/workspace/d it's\n", "ran in a copy")
	<-waiting

	m.sees("execute_python", args{"code": `import os; assert os.path.exists('/workspace/d/begun')
size = os.statvfs('/dev/shm'); size = size.f_bavail * size.f_frsize; assert size <= 1 << 30
with open('/dev/shm/full', 'w') as f: os.posix_fallocate(f.fileno(), 0, size)`}, "[no output]")
	m.sees("run_shell", args{"command": show + "; rm -f /dev/shm/full"}, "/workspace/d it's\n", "ran in a copy", "code 0")

	m.gets("run_shell", args{"command": "false || exit 3; echo on"}, "[exit code 3]")
	m.gets("run_shell", args{"command": show}, "/workspace/d it's2\n[exit code 0]")
	m.gets("run_shell", args{"command": "set -euo pipefail; false; echo on"}, "[exit code 1]")
	m.gets("run_shell", args{"command": "false; false | echo $UNSET on"}, "on\n[exit code 0]")
	m.prepare("exec true")
	m.sees("run_shell", args{"command": show, "background": true, "timeout": 60}, "are gone", "/workspace \n")
	m.sees("run_shell", args{"command": show}, "/workspace \n", "directory and variables were gone")
}

func TestABackgroundCommandIsReadOnceAndStopped(t *testing.T) {
	m := newModel(t)
	start := func(command string) string {
		text := m.sees("run_shell", args{"command": command, "background": true, "timeout": 0.01}, "its id is").Text
		return regexp.MustCompile(`prc_\w+`).FindString(text)
	}
	const await = "until [ -e go ]; do sleep 0.05; done; "
	server := start(await + `flock lock sh -c "printf '1%%\r\033[32m99%%\033[0m\n'; touch held; sleep 300"`)
	job := start(await + "echo last; exit 4")
	m.gets("check_background", args{"id": server}, "[it is still running]")
	m.prepare("touch go; until [ -e held ]; do sleep 0.05; done")
	m.gets("check_background", args{"id": job, "timeout": 60}, "last\n[it has ended, with exit code 4]")
	m.gets("check_background", args{"id": job}, "[it has ended, with exit code 4]")
	m.gets("check_background", args{"id": server, "stop": true}, "99%\n[stopped, with all that it started]")
	m.prepare("flock -w 60 lock true")
	m.sees("check_background", args{"id": server}, "Error: no background command")
}
