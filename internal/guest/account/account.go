//go:build linux

// Package account finds the users of a sandbox with sudo, and acts as them. It reads /etc/passwd and /etc/group
// at each use, since the workload can add accounts at any time.
package account

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/linux/passwd"
	"github.com/agent-spaces/spaces/internal/wire"
)

// maxID is the highest id that every backend maps.
const maxID = 65535

// An Account is a user with the groups that its processes get.
type Account struct {
	Name        string
	UID, GID    uint32
	Groups      []uint32
	Home, Shell string
}

// Root and agent exist whatever the image says, so that a space can still repair its /etc/passwd.
var (
	Root  = Account{Name: "root", Home: "/root"}
	Agent = Account{Name: wire.User, UID: wire.UID, GID: wire.UID, Home: wire.Home}
)

// The fields of an entry in /etc/passwd and /etc/group.
const (
	nameField, idField                = 0, 2
	gidField, homeField, shellField   = 3, 5, 6
	membersField                      = 3
	passwdFieldCount, groupFieldCount = 7, 4
)

// Lookup finds USER or USER:GROUP, each a name or a number. As in Docker, a number needs no entry.
func Lookup(spec string) (Account, error) {
	user, group, hasGroup := strings.Cut(spec, ":")
	a, found := findUser(user)
	if !found {
		return a, unknown("user", user, "useradd")
	}
	groups := readTable("/etc/group", groupFieldCount)
	if hasGroup {
		if entry := findEntry(groups, group); entry != nil {
			group = entry[idField]
		}
		if a.GID, found = parseID(group); !found {
			return a, unknown("group", group, "groupadd")
		}
		return a, nil
	}
	for _, entry := range groups {
		if gid, ok := parseID(entry[idField]); ok && slices.Contains(strings.Split(entry[membersField], ","), a.Name) {
			a.Groups = append(a.Groups, gid)
		}
	}
	return a, nil
}

func findUser(user string) (a Account, found bool) {
	entry := findEntry(readTable("/etc/passwd", passwdFieldCount), user)
	if entry != nil {
		user, a.Shell = entry[nameField], entry[shellField]
	}
	for _, fixed := range []Account{Root, Agent} {
		if user == fixed.Name {
			fixed.Shell = a.Shell
			return fixed, true
		}
	}
	if entry == nil {
		a.UID, found = parseID(user)
		a.Name, a.GID, a.Home = user, a.UID, "/"
		return a, found
	}
	uid, hasUID := parseID(entry[idField])
	gid, hasGID := parseID(entry[gidField])
	a.Name, a.UID, a.GID, a.Home = user, uid, gid, cmp.Or(entry[homeField], "/")
	return a, hasUID && hasGID
}

func unknown(kind, name, command string) error {
	return &wire.Error{Reason: wire.Invalid, Message: fmt.Sprintf(
		"the space has no %s %q with an id up to %d; add one as root with %s, or name another",
		kind, name, maxID, command)}
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err == nil && id <= maxID
}

// findEntry returns the first entry with a name or an id.
func findEntry(table [][]string, key string) []string {
	for _, entry := range table {
		if entry[nameField] == key || entry[idField] == key {
			return entry
		}
	}
	return nil
}

func readTable(path string, fieldCount int) (table [][]string) {
	for line := range strings.Lines(readSmall(path)) {
		if entry := strings.SplitN(strings.TrimSpace(line), ":", fieldCount); len(entry) == fieldCount {
			table = append(table, entry)
		}
	}
	return table
}

// readSmall returns the start of a regular file, and nothing for whatever else the workload has put there.
func readSmall(path string) string {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return ""
	}
	defer file.Close()
	return passwd.ReadSmall(file)
}

// SetEnv turns one user's variables, such as those of wire.Environment, into this account's.
func (a *Account) SetEnv(env map[string]string) {
	if a == nil {
		return
	}
	const npmPrefix = "NPM_CONFIG_PREFIX"
	before, prefix := env["HOME"]+"/.local", path.Join(a.Home, ".local")
	env["HOME"], env["USER"], env["LOGNAME"] = a.Home, a.Name, a.Name
	env["PATH"] = strings.Replace(env["PATH"], before+"/bin:", prefix+"/bin:", 1)
	if env[npmPrefix] == before || env[npmPrefix] == "" {
		env[npmPrefix] = prefix
		if a.UID == 0 { // who installs for everyone
			delete(env, npmPrefix)
		}
	}
}
