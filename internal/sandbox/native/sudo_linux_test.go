package native_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/native/nativetest"
	"github.com/agent-spaces/spaces/internal/testkit/machinetest"
	"github.com/agent-spaces/spaces/protocol"
)

var rootOnHost = sandbox.Spec{Image: sandbox.HostImage, Root: true}

func withSudo(t *testing.T) sandbox.Backend {
	t.Helper()
	backend := nativetest.Backend(t)
	if traits := backend.Traits(); !traits.RootUser {
		t.Skip(traits.WhyNoSudo)
	}
	return backend
}

// A machine is a mount namespace in which tests run again. Files are bound over the real machine's, which stay as they are.
type machine struct {
	*testing.T
	setUp []string
	// user is a command that changes user, or empty for root.
	user string
}

func newMachine(t *testing.T) *machine {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root, to mount files and change user")
	}
	return &machine{T: t}
}

func (m *machine) bind(source, target string) {
	m.setUp = append(m.setUp, fmt.Sprintf("mount --bind '%s' '%s'", source, target))
}

// addUser has the tests run as an ordinary user, for whom /etc/subuid and /etc/subgid hold that text.
func (m *machine) addUser(ranges string) *machine {
	if _, err := exec.LookPath("newuidmap"); err != nil {
		m.Skip("needs the package uidmap")
	}
	dir := m.TempDir()
	for name, text := range map[string]string{
		"passwd": "root:x:0:0::/root:/bin/sh\nada:x:4322:4323::/nonexistent:/bin/sh\n", "subuid": ranges, "subgid": ranges,
	} {
		file := filepath.Join(dir, name)
		must(m, errors.Join(os.WriteFile(file, []byte(text), 0o644), os.Chmod(file, 0o644)))
		m.bind(file, "/etc/"+name)
	}
	m.user = "setpriv --reuid 4322 --regid 4323 --clear-groups"
	return m
}

const adasRange = "ada:1500000000:65536\n"

func (m *machine) run(pattern string, env ...string) {
	m.Helper()
	script := strings.Join(append(m.setUp, "exec "+m.user+` "$@"`), "\n")
	rerunThrough(m.T, []string{"sh", "-ec", script, "sh"},
		&syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}, pattern, env...)
}

func TestSubordinateIDsGiveAnOrdinaryUserSudo(t *testing.T) {
	machinetest.Long(t)
	m := newMachine(t).addUser(adasRange)
	if os.Getenv(rootfsVariable) == "" {
		t.Skipf("needs a Debian root filesystem archive in %s", rootfsVariable)
	}
	// The checkout may be closed to that user.
	m.bind(filepath.Dir(os.Getenv(rootfsVariable)), "/mnt")
	archive := rootfsVariable + "=/mnt/" + filepath.Base(os.Getenv(rootfsVariable))
	m.run("^TestSudo", archive)
	m.run("^Test(AnOCIImagePasses)?Conformance$/^(Root|Sudo|Builds)", archive)
}

func TestWithoutSubordinateIDsSudoIsRefusedWithAdvice(t *testing.T) {
	const variable = "SPACES_TEST_ADVICE"
	advice := os.Getenv(variable)
	if advice == "" {
		pattern := "^" + t.Name() + "$"
		newMachine(t).addUser("ada:1500000000:1000\n").run(pattern, variable+"=usermod --add-subuids")
		newMachine(t).addUser(adasRange).run(pattern, variable+"=install the package uidmap",
			"SPACES_TEST_NO_PATH=1")
		m := newMachine(t).addUser(adasRange)
		m.user += " --no-new-privs"
		m.run(pattern, variable+"=without no_new_privs")
		m.user = "setpriv --reuid 4322 --regid 4324 --clear-groups" // which only newuidmap finds fault with
		m.run(pattern, variable+"=primary group")
		return
	}
	if os.Getenv("SPACES_TEST_NO_PATH") != "" {
		t.Setenv("PATH", t.TempDir())
	}
	backend := nativetest.Backend(t)
	spec := rootOnHost
	spec.Limits = protocol.DefaultLimits()
	_, err := backend.Start(t.Context(), "refused", spec)
	refused(t, err, protocol.CodeNotSupported, advice)
	if traits := backend.Traits(); !traits.RootUser && !strings.Contains(traits.WhyNoSudo, advice) {
		t.Errorf("the doctor would say %q", traits.WhyNoSudo)
	}
	expect(t, startFrom(t, backend, "plain", onHost), "id -u", "1000")
}

func TestSudoOnTheHostImage(t *testing.T) {
	backend := withSudo(t)
	t.Run("ChangesLastThroughRestartsAndSnapshotsAndNeverReachTheHost", func(t *testing.T) {
		box := startFrom(t, backend, "first", rootOnHost)
		expect(t, box, `echo 1 > /usr/bin/spaces-added; chown 12:34 /usr/bin/spaces-added; rm /usr/bin/tac /etc/timezone
			mkdir -p /opt/app/d /usr/local/lib/spaces-app; touch /opt/app/{a,b,d/c} /etc/ssl/certs/spaces-added
			rm -r /usr/share/{base-files,common-licenses}; mkdir /usr/share/base-files`, "")
		must(t, errors.Join(box.Keep(t.Context()), box.Stop(t.Context())))
		box = startFrom(t, backend, "first", rootOnHost)

		const look = `stat -c %u:%g /usr/bin/spaces-added; cd /usr/share
			find /usr/bin/tac /etc/timezone /opt/app base-files common-licenses 2>/dev/null | LC_ALL=C sort | xargs`
		const first = "12:34\n/opt/app /opt/app/a /opt/app/b /opt/app/d /opt/app/d/c base-files"
		expect(t, box, look, first)
		fork := startFrom(t, backend, "fork", sandbox.Spec{Image: snapshot(t, box), Root: true})
		expect(t, fork, look, first)
		expect(t, fork, `rm -r /opt/app/{a,d}; mkdir /opt/app/d /usr/share/common-licenses; touch /usr/share/base-files/new`, "")

		const second = "12:34\n/opt/app /opt/app/b /opt/app/d base-files base-files/new common-licenses"
		expect(t, fork, look, second)
		asAgent := startFrom(t, backend, "agent", sandbox.Spec{Image: snapshot(t, fork)})
		expect(t, asAgent, look+"; ls /opt/app; touch /usr/x /x 2>&1 | grep -c Read-only", second+"\nb\nd\n2")
		expect(t, startFrom(t, backend, "again", sandbox.Spec{Image: snapshot(t, asAgent), Sudo: true}), look, second)

		expect(t, startFrom(t, backend, "other", rootOnHost), "ls /usr/bin/{tac,spaces-added} 2>/dev/null", "/usr/bin/tac")
		if _, err := os.Lstat("/usr/bin/spaces-added"); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("the host has the space's file: %v", err)
		}
	})
	t.Run("RootReplacesTheHostsFilesAndUnderARootServerEditsThem", func(t *testing.T) {
		want := "replaced\nadded\nnobody"
		if os.Geteuid() == 0 {
			want = "replaced\nadded\nedited\nrenamed\nroot"
		}
		expect(t, startFrom(t, backend, "edits", rootOnHost), `cd /usr/share/common-licenses; exec 2>/dev/null
			sed -i 1creplaced BSD; head -1 BSD; touch /usr/lib/python3/dist-packages/added && echo added
			echo >> GPL-2 && echo edited; python3 -c 'import os; os.rename("GPL-1", "moved")' && echo renamed
			stat -c %U GPL-3`, want)
	})
	t.Run("ItShowsWhatAPlainSpaceSees", func(t *testing.T) {
		const look = "find /etc /usr/bin /usr/local -maxdepth 3 -readable ! -name 'sudo*' ! -path '/etc/pam.d*' " +
			"! -path /etc/gitconfig | LC_ALL=C sort"
		want := output(t, startFrom(t, backend, "plain", onHost), look)
		box := startFrom(t, backend, "sudo", sandbox.Spec{Image: sandbox.HostImage, Sudo: true})
		expect(t, box, look, want)
	})
	t.Run("ChangesCountAsDisk", func(t *testing.T) { wantChangesCounted(t, backend, rootOnHost) })
	t.Run("TheLimitsBindAllItsUsersTogether", func(t *testing.T) {
		spec := rootOnHost
		spec.Limits = protocol.DefaultLimits()
		spec.Limits.MemoryMB, spec.Limits.Processes = 128, 32
		// Each user stays under the limit, and they pass it together. A call then fails, or a process is killed.
		for take, most := range map[string]int{`held = b"x" * (50 << 20)`: 2, `all(os.fork() for _ in range(15))`: 32} {
			got := output(t, startFrom(t, backend, fmt.Sprint("limited", most), spec), inside+`exec 2>/dev/null
				python3 -c 'import os; os.setuid(3); print("started")'
				for id in 0 1 2 3; do
					python3 -c "import os, time; os.setuid($id); "'`+take+`; time.sleep(2); print("held")' &
				done; wait; sleep 0.5`)
			if strings.Count(got, "held") > most || !strings.HasPrefix(got, "started") {
				t.Errorf("%s: more than %d held on, or none began: %q", take, most, got)
			}
		}
	})
	t.Run("BothUsersCanWriteToAMount", func(t *testing.T) {
		shared := machinetest.TempDir(t)
		spec := sandbox.Spec{
			Image: sandbox.HostImage, Sudo: true, Mounts: sandbox.MountsOf([]sandbox.Mount{{Source: shared, Target: "/data"}}),
		}
		expect(t, startFrom(t, backend, "mount", spec), "cd /data; touch a; sudo touch r; stat -c %U a r", "agent\nroot")
		for name, own := range map[string]bool{"a": true, "r": false} {
			info, err := os.Stat(filepath.Join(shared, name))
			must(t, err)
			if uid := int(info.Sys().(*syscall.Stat_t).Uid); (uid == os.Geteuid()) != own {
				t.Errorf("on the host, user %d owns %s", uid, name)
			}
		}
	})
}

// wantChangesCounted checks that neither a file of the root nor a deleted one there can pass the disk limit.
func wantChangesCounted(t *testing.T, backend sandbox.Backend, spec sandbox.Spec) {
	t.Helper()
	spec.Limits, spec.ReadOnly = protocol.DefaultLimits(), true
	spec.Limits.DiskMB = 16
	for i, after := range []string{"", "rm /usr/big$i;"} {
		box := startFrom(t, backend, fmt.Sprint("small", i), spec)
		// Where the limit is watched, the guest kills the command.
		got := output(t, box, inside+`touch f 2>&1 | grep -c Read-only
			for i in 1 2 3 4; do exec {fd}>/usr/big$i; `+after+` head -c 10M /dev/zero >&$fd 2>/dev/null || exit; done
			sleep 10; echo unbounded`)
		if got != "1" {
			t.Errorf("with %q: got %q", after, got)
		}
	}
}

func TestSudoLeavesNoFileOfAnyOwnerBehind(t *testing.T) {
	backend, dir := openWithDir(t)
	if !backend.Traits().RootUser {
		t.Skip(backend.Traits().WhyNoSudo)
	}
	image := loneImage(t, backend, "lone", map[string]string{"usr/closed/f": ""})
	must(t, startFrom(t, backend, "lone", sandbox.Spec{Image: image, Sudo: true}).Stop(t.Context()))
	box := startFrom(t, backend, "kept", rootOnHost)
	expect(t, box, "for d in {/usr,/workspace,}/closed; do mkdir -p $d/d; chown -R 12:34 $d; chmod 0 $d/d $d; done; chmod 555 /", "")
	saved := snapshot(t, box)
	fork := startFrom(t, backend, "fork", sandbox.Spec{Image: saved, Sudo: true})
	expect(t, fork, "sudo stat -c '%u:%g %a' {/usr,/workspace,}/closed/d | uniq; sudo touch /closed/f", "12:34 0")
	must(t, errors.Join(box.Keep(t.Context()), box.Stop(t.Context()), fork.Stop(t.Context()),
		backend.Remove(t.Context(), "kept"), backend.Images().RemoveSnapshot(t.Context(), saved),
		backend.Images().Remove(t.Context(), "lone")))
	must(t, filepath.WalkDir(string(dir), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Base(path) == "closed" {
			t.Errorf("%s is left", path)
		}
		return err
	}))
}

// A toolchain stands in for /usr, since a test may put no file there.
func TestRootOnTheHostImageReadsNothingThatAPlainSpaceCannot(t *testing.T) {
	const prefix, variable = "/srv", "SPACES_TEST_SECRETS"
	const home = "/usr/share/common-licenses" // a home inside the image is hidden
	if os.Getenv(variable) == "" {
		for _, m := range []*machine{newMachine(t), newMachine(t).addUser(adasRange)} {
			dir, mounted := t.TempDir(), t.TempDir()
			fill := exec.Command("sh", "-ec", `umask 022; chmod 755 . "$1"; echo public > "$1/public"
				mkdir -p bin lib/closed share/mounted; ln -s /usr/bin/python3 bin; echo 'home = /usr/bin' > pyvenv.cfg
				for f in lib/owner lib/group lib/agents lib/closed/f share/mounted/covered; do echo SECRET > $f; done
				echo public > lib/public; ln -s owner lib/link
				chmod 600 lib/owner lib/agents; chown 1000:1000 lib/agents; chmod 640 lib/group; chown 7:0 lib/group
				chmod 700 lib/closed; touch lib/closed/SECRET`, "sh", mounted)
			fill.Dir = dir
			if printed, err := fill.CombinedOutput(); err != nil {
				t.Fatalf("%v: %s", err, printed)
			}
			m.bind(dir, prefix)
			m.bind(mounted, prefix+"/share/mounted")
			m.run("^"+t.Name()+"$", variable+"=1", "PATH="+prefix+"/bin:/usr/bin:/bin", "HOME="+home)
		}
		return
	}
	backend := withSudo(t)
	const read = `grep -rh '' /srv/lib /srv/share /tmp/got 2>/dev/null | sort | uniq -c
		find /srv /tmp /usr/share*/common-licenses* -name SECRET -o -name GPL-3 2>/dev/null`
	const want = "2 public"
	_, err := os.Stat(home + "/GPL-3")
	must(t, err)
	expect(t, startFrom(t, backend, "plain", onHost), read, want)
	box := startFrom(t, backend, "root", rootOnHost)
	expect(t, box, read, want)
	expect(t, box, "HIDDEN="+home+`; cd /srv/lib; touch added; ls added; exec 2>/dev/null; mkdir /tmp/got
		for f in owner group agents closed closed/f ../share/mounted $HIDDEN /usr/share; do
			chmod 777 $f; chown 0:0 $f; touch $f; echo -n >> $f; ln $f $f.linked
			for id in 0 7 1000; do setpriv --reuid $id --regid 0 --clear-groups cat $f >> /tmp/got/read; done
			python3 -c 'import os, sys; os.rename(sys.argv[1], sys.argv[1] + ".moved")' $f
		done`, "added")
	expect(t, box, read, want)
	expect(t, startFrom(t, backend, "fork", sandbox.Spec{Image: snapshot(t, box), Root: true}), read, want)
}
