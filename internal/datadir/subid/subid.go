//go:build linux

// Package subid lets an ordinary user act as the subordinate ids that /etc/subuid and /etc/subgid give them.
// Only the set-id programs newuidmap and newgidmap can map those into a user namespace.
package subid

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Count is how many ids a range must have. It is what useradd gives each user.
const Count = 65536

// Maps are those of a user namespace.
type Maps struct{ UIDs, GIDs []syscall.SysProcIDMap }

// Find returns maps of the ids 0 to Count. The id own is this process's, and the rest are subordinate.
// An error says what the machine lacks, and how to get it.
func Find(own int) (Maps, error) {
	uid := strconv.Itoa(os.Geteuid())
	account, err := user.LookupId(uid)
	if err != nil { // it may be in a directory such as LDAP, where newuidmap checks the name
		account = &user.User{Uid: uid, Username: cmp.Or(os.Getenv("USER"), uid)}
	}
	around := func(file string, id int) ([]syscall.SysProcIDMap, error) {
		text, _ := os.ReadFile(file) // a missing file has no range
		first, found := findRange(string(text), account, id)
		if !found {
			return nil, fmt.Errorf("%s has no range of %d ids for %s; add one that no other user has, as with: "+
				"sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 %[3]s",
				file, Count, account.Username)
		}
		return []syscall.SysProcIDMap{
			{ContainerID: 0, HostID: first, Size: own},
			{ContainerID: own, HostID: id, Size: 1},
			{ContainerID: own + 1, HostID: first + own, Size: Count - own},
		}, nil
	}
	var maps Maps
	if maps.UIDs, err = around("/etc/subuid", os.Geteuid()); err != nil {
		return Maps{}, err
	}
	if maps.GIDs, err = around("/etc/subgid", os.Getegid()); err != nil {
		return Maps{}, err
	}
	for _, program := range []string{"newuidmap", "newgidmap"} {
		if _, err := exec.LookPath(program); err != nil {
			return Maps{}, fmt.Errorf(
				"%s is not on PATH; install the package uidmap, or on Fedora shadow-utils", program)
		}
	}
	if set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); set == 1 {
		return Maps{}, errors.New("newuidmap is set-id, so spaces must run without no_new_privs; " +
			"under systemd, set NoNewPrivileges=no")
	}
	return maps, nil
}

// findRange returns the start of the account's first range that is large enough, and has neither root nor own.
// Both files name a user, by name or by number.
func findRange(text string, account *user.User, own int) (first int, found bool) {
	for line := range strings.Lines(text) {
		owner, ids, _ := strings.Cut(line, ":")
		var count int
		if _, err := fmt.Sscanf(ids, "%d:%d", &first, &count); err == nil &&
			(owner == account.Username || owner == account.Uid) &&
			count >= Count && first > 0 && (own < first || own >= first+Count) {
			return first, true
		}
	}
	return 0, false
}

// Apply gives the maps to the new user namespace of a child.
func (m Maps) Apply(pid int) error {
	var both errgroup.Group
	for program, ranges := range map[string][]syscall.SysProcIDMap{"newuidmap": m.UIDs, "newgidmap": m.GIDs} {
		args := []string{strconv.Itoa(pid)}
		for _, ids := range ranges {
			args = append(args, strconv.Itoa(ids.ContainerID), strconv.Itoa(ids.HostID), strconv.Itoa(ids.Size))
		}
		both.Go(func() error {
			if printed, err := exec.Command(program, args...).CombinedOutput(); err != nil {
				return &RefusedError{fmt.Sprintf("%s (%v)", bytes.TrimSpace(printed), err)}
			}
			return nil
		})
	}
	return both.Wait()
}

// A RefusedError holds what newuidmap or newgidmap printed.
type RefusedError struct{ printed string }

func (e *RefusedError) Error() string {
	return "cannot map the ids of /etc/subuid and /etc/subgid: " + e.printed +
		"; newuidmap and newgidmap must be set-id programs, and spaces must run with its user's primary group"
}

// Prepare has a command start in a new user namespace, where it may do anything to the files of the ids that Apply
// maps. It must wait for that before it touches any.
func Prepare(attr *syscall.SysProcAttr) {
	attr.Cloneflags |= unix.CLONE_NEWUSER
	attr.AmbientCaps = []uintptr{unix.CAP_CHOWN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_FSETID}
}

// RemoveAll removes a tree in which subordinate ids own files. It follows no link.
func RemoveAll(path string) error {
	maps, err := Find(1) // which id is which does not matter
	if err != nil {
		return err
	}
	var printed bytes.Buffer
	remover := exec.Command("/bin/sh", "-c", `read -r mapped && exec rm -rf -- "$1"`, "sh", path)
	remover.Stderr, remover.SysProcAttr = &printed, &syscall.SysProcAttr{Setsid: true}
	Prepare(remover.SysProcAttr)
	mapped, err := remover.StdinPipe()
	if err != nil {
		return err
	}
	if err := remover.Start(); err != nil {
		return err
	}
	if err = maps.Apply(remover.Process.Pid); err == nil {
		_, err = fmt.Fprintln(mapped)
	}
	if err := errors.Join(err, mapped.Close(), remover.Wait()); err != nil {
		return fmt.Errorf("remove %s: %w: %.500s", path, err, &printed)
	}
	return nil
}
