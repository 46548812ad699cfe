package cli

import (
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

var errRemoteMount = badInputf(
	"--mount shows a path of this machine, so it is for local spaces only; " +
		"use --copy, or a --volume that the server's configuration names")

// parseMount reads SOURCE[:TARGET][:ro], where the source is a path or a volume's name.
func parseMount(text string) (source, target string, readOnly bool, err error) {
	parts := strings.Split(text, ":")
	if last := parts[len(parts)-1]; len(parts) > 1 && (last == "ro" || last == "rw") {
		parts, readOnly = parts[:len(parts)-1], last == "ro"
	}
	if len(parts) > 2 || slices.Contains(parts, "") {
		return "", "", false, errors.New("want a source, then :TARGET, then :ro if it is to be read-only")
	}
	return parts[0], strings.Join(parts[1:], ""), readOnly, nil
}

func (f *spaceFlags) addVolume(text string) error {
	name, target, readOnly, err := parseMount(text)
	if err == nil && (strings.ContainsRune(name, '/') || name[0] == '.') {
		return errors.New("want the name of a volume in the configuration; for a path, use --mount")
	}
	f.options.Volumes = append(f.options.Volumes, protocol.Volume{Name: name, Path: target, ReadOnly: readOnly})
	return err
}

func (f *spaceFlags) addMount(text string) error {
	source, target, readOnly, err := parseMount(text)
	if err != nil {
		return err
	}
	if target == "" {
		return errors.New("want SRC:DST or SRC:DST:ro, such as ./data:/mnt/data:ro")
	}
	source, err = config.HostPath(source, "")
	if err != nil {
		return err
	}
	if _, err := os.Stat(source); err != nil {
		return err
	}
	f.mounts = append(f.mounts, sandbox.Mount{
		Source: source, Target: protocol.Volume{Path: target}.Target(), ReadOnly: readOnly,
	})
	return nil
}

// checkMounts validates each --mount as if it were one more volume, so that no two targets overlap.
func (f *spaceFlags) checkMounts() error {
	if f.remote && len(f.mounts) > 0 {
		return errRemoteMount
	}
	all := protocol.SpaceOptions{Volumes: slices.Clone(f.options.Volumes)}
	for _, mount := range f.mounts {
		all.Volumes = append(all.Volumes, protocol.Volume{Name: "mount", Path: path.Clean(mount.Target)})
		if err := all.Validate(); err != nil {
			_, reason, _ := strings.Cut(err.Error(), ": ")
			return badInputf("--mount: %s", reason)
		}
	}
	return nil
}
