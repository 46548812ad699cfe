package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/agent-spaces/spaces/internal/datadir/hostpath"
	"github.com/agent-spaces/spaces/protocol"
)

// A Volume is a host directory or file that spaces may ask for by name.
type Volume struct {
	// Path is absolute once Load has returned.
	Path     string `json:"path"`
	ReadOnly bool   `json:"readOnly"`
}

// Volumes holds volumes by name.
type Volumes map[string]Volume

// resolve checks the names, and makes each path absolute.
func (v Volumes) resolve(base string) error {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		volume, place := v[name], "volumes."+name
		if (protocol.SpaceOptions{Volumes: []protocol.Volume{{Name: name}}}).Validate() != nil {
			return protocol.Invalid(place, "want a name with no / and no leading dot, such as datasets")
		}
		if volume.Path == "" {
			return protocol.Invalid(place, "needs a path, as in {path: /srv/data}")
		}
		var err error
		if volume.Path, err = HostPath(volume.Path, base); err != nil {
			return protocol.Invalid(place+".path", "%v", err)
		}
		v[name] = volume
	}
	return v.checkNesting()
}

// checkNesting refuses a volume that a space could swap for a link to anywhere on the host.
func (v Volumes) checkNesting() error {
	names := slices.Sorted(maps.Keys(v))
	for _, name := range names {
		for _, outer := range names {
			if !v[outer].ReadOnly && hostpath.LeadsThrough(v[name].Path, v[outer].Path) {
				return protocol.Invalid("volumes."+name+".path",
					"%s is reached through the writable volume %q, where a space could swap it for a link; "+
						"move it out, or make %[2]q readOnly", v[name].Path, outer)
			}
		}
	}
	return nil
}

// Check reports the volumes whose path is not there. Load leaves that to those
// who mount, so that an absent disk does not stop every other command.
func (v Volumes) Check() (failures error) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		if _, err := os.Stat(v[name].Path); err != nil {
			failures = errors.Join(failures,
				fmt.Errorf("volume %q: %w; make it, or correct volumes.%[1]s.path in the config file", name, err))
		}
	}
	return failures
}

// HostPath returns the clean, absolute form of a path that is relative to base, or begins with ~.
func HostPath(path, base string) (string, error) {
	path, err := resolvePath(path, base)
	if err != nil {
		return "", err
	}
	return filepath.Abs(path)
}
