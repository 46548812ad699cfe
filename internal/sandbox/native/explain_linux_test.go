package native

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

func TestARefusalNamesItsFix(t *testing.T) {
	deniedMount := errors.New(`build the sandbox: mount "" on / with flags 0x44000: permission denied`)
	for _, test := range []struct {
		err                 error
		sysctl, value, want string
	}{
		{deniedMount, "kernel/apparmor_restrict_unprivileged_userns", "1", "apparmor_parser -r"},
		{syscall.EPERM, "kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone=1"},
		{syscall.ENOSPC, "user/max_user_namespaces", "0", "user.max_user_namespaces="},
		{syscall.EPERM, "kernel/apparmor_restrict_unprivileged_userns", "0", "--security-opt seccomp="},
	} {
		sysctls := fstest.MapFS{test.sysctl: {Data: []byte(test.value + "\n")}}
		got := explain(fmt.Errorf("start: %w", test.err), sysctls, 1000, "/bin/spaces", false)
		if !strings.Contains(got.Error(), test.want) {
			t.Errorf("with %s=%s: %q does not say %q", test.sysctl, test.value, got, test.want)
		}
	}
}

func TestARefusalInAContainerOnUbuntuNamesBothFixes(t *testing.T) {
	sysctls := fstest.MapFS{"kernel/apparmor_restrict_unprivileged_userns": {Data: []byte("1\n")}}
	got := explain(syscall.EPERM, sysctls, 1000, "/bin/spaces", true).Error()
	if !strings.Contains(got, "--security-opt seccomp=") || !strings.Contains(got, "apparmor_parser -r") {
		t.Errorf("got %q", got)
	}
}

func TestTheAppArmorCommandInstallsAProfileThatParses(t *testing.T) {
	parser, err := exec.LookPath("/sbin/apparmor_parser")
	if err != nil {
		t.Skip("needs apparmor_parser, from the apparmor package")
	}
	// A stand-in for sudo keeps the profile, and loads nothing.
	profile := filepath.Join(t.TempDir(), "profile")
	script := `sudo() { [ "$1" != tee ] || cat > "$0"; }; ` + installProfileCommand("/home/o'neil/my tools/[1]/spaces")
	if printed, err := exec.Command("sh", "-c", script, profile).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	text, _ := os.ReadFile(profile)
	for _, want := range []string{
		"abi <abi/4.0>,\n", `"/home/o'neil/my tools/\[1\]/spaces" flags=(unconfined) {`, "\nuserns,\n",
	} {
		if !strings.Contains(string(text), want) {
			t.Errorf("the profile lacks %q:\n%s", want, text)
		}
	}
	check := exec.Command(parser, "--skip-kernel-load", "--skip-cache", "--quiet")
	if _, err := os.Stat("/etc/apparmor.d/abi/4.0"); err != nil { // an older parser knows neither line
		text = []byte(strings.NewReplacer("abi <abi/4.0>,", "", "userns,", "").Replace(string(text)))
	}
	check.Stdin = strings.NewReader(string(text))
	if printed, err := check.CombinedOutput(); err != nil {
		t.Errorf("%v: %s", err, printed)
	}
}
