package sandbox

import "encoding/json"

// A Mount shows a host directory or file in a sandbox. It is no part of the
// space's files, so limits and snapshots leave it out.
type Mount struct {
	// Source and Target are clean and absolute. Source comes from the operator
	// or the local user, and never from an API caller.
	Source, Target string
	ReadOnly       bool
}

// Mounts is a list in a comparable form. The zero value is empty.
type Mounts struct{ encoded string }

// MountsOf packs a list.
func MountsOf(list []Mount) Mounts {
	if len(list) == 0 {
		return Mounts{}
	}
	encoded, _ := json.Marshal(list) // strings and booleans always encode
	return Mounts{string(encoded)}
}

// List unpacks the list.
func (m Mounts) List() (list []Mount) {
	_ = json.Unmarshal([]byte(m.encoded), &list) // it fails only for the empty one
	return list
}
