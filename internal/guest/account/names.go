//go:build linux

package account

import "strconv"

// Names returns the names of a user and a group. As in ls, one that has no entry gets its number.
func Names(uid, gid uint32) (user, group string) {
	return nameOf(readTable("/etc/passwd", passwdFieldCount), uid),
		nameOf(readTable("/etc/group", groupFieldCount), gid)
}

func nameOf(table [][]string, id uint32) string {
	number := strconv.FormatUint(uint64(id), 10)
	if entry := findEntry(table, number); entry != nil {
		const longest = 256 // the workload may have written the table
		return entry[nameField][:min(len(entry[nameField]), longest)]
	}
	return number
}
