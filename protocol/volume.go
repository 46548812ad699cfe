package protocol

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

const maxVolumes = 32

// A Volume asks for a directory that the server's configuration names. In a
// request, a bare name stands for a Volume with only that field.
type Volume struct {
	Name string `json:"name"`
	// Path is where it appears in the space. A relative one starts from /workspace.
	Path string `json:"path,omitempty" doc:"Where it appears in the space; /mnt/NAME by default. A relative path starts from /workspace."`
	// ReadOnly cannot lift what the configuration or the policy imposes.
	ReadOnly bool `json:"readOnly,omitempty" doc:"False cannot lift what the configuration or the policy imposes."`
}

// Target returns the absolute path at which the volume appears.
func (v Volume) Target() string {
	if v.Path == "" {
		return path.Join("/mnt", v.Name)
	}
	return joinPath(v.Path, workspaceDir, homeDir)
}

// systemDirs are what the guest and the programs that it starts rely on.
var systemDirs = []string{"bin", "dev", "etc", "lib", "lib32", "lib64", "libx32", "proc", "run", "sbin", "sys", "usr"}

func (v Volume) validate() *Error {
	if v.Name == "" {
		return Invalid("name", "is required")
	}
	if err := cmp.Or(checkLabel("name", v.Name, maxNameBytes), checkLabel("path", v.Path, maxPathBytes)); err != nil {
		return err
	}
	if strings.Contains(v.Name, "/") || v.Name[0] == '.' {
		return Invalid("name",
			"must be the name of a volume in the server's configuration, not a path such as %s", quote(v.Name))
	}
	target := v.Target()
	top, _, _ := strings.Cut(target[1:], "/")
	if slices.Contains(strings.Split(v.Path, "/"), "..") {
		return Invalid("path", "%s must not hold ..", quote(v.Path))
	}
	if top == "" || top[0] == '.' || slices.Contains(systemDirs, top) || target == path.Dir(homeDir) {
		return Invalid("path", "%s would cover the space's system; choose a place such as /mnt/data", quote(v.Path))
	}
	return nil
}

func checkVolumes(volumes []Volume) *Error {
	if len(volumes) > maxVolumes {
		return Invalid("", "has %d entries, over the limit of %d", len(volumes), maxVolumes)
	}
	for i, volume := range volumes {
		err := volume.validate()
		for _, earlier := range volumes[:i] {
			a, b := volume.Target()+"/", earlier.Target()+"/"
			if err == nil && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a)) {
				err = Invalid("path", "%s overlaps %s; give each its own place",
					quote(volume.Target()), quote(earlier.Target()))
			}
		}
		if err != nil {
			return err.within(fmt.Sprintf("[%d]", i))
		}
	}
	return nil
}
