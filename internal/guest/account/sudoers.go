//go:build linux

package account

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// grants are the rules that count, without their blanks.
var grants = []string{
	"ALL=NOPASSWD:ALL", "ALL=(root)NOPASSWD:ALL", "ALL=(ALL)NOPASSWD:ALL", "ALL=(ALL:ALL)NOPASSWD:ALL",
}

// InSudoers reports whether the image lets the account run every command as anyone, with no password. It knows
// only the line that images use for that, for a user or a %group: NAME ALL=(ALL) NOPASSWD: ALL.
// It needs root's rights, since only root may read those files as a rule.
func (a *Account) InSudoers() bool {
	names := []string{a.Name, "ALL"}
	for _, entry := range readTable("/etc/group", groupFieldCount) {
		if gid, ok := parseID(entry[idField]); ok && (gid == a.GID || slices.Contains(a.Groups, gid)) {
			names = append(names, "%"+entry[nameField])
		}
	}
	files, _ := filepath.Glob("/etc/sudoers.d/*")
	for _, file := range append(files, "/etc/sudoers") {
		if strings.Contains(path.Base(file), ".") || strings.HasSuffix(file, "~") {
			continue // as sudo skips backups
		}
		for line := range strings.Lines(readSmall(file)) {
			line, _, _ = strings.Cut(line, "#")
			words := strings.Fields(line)
			if len(words) > 1 && slices.Contains(names, words[0]) &&
				slices.Contains(grants, strings.Join(words[1:], "")) {
				return true
			}
		}
	}
	return false
}
