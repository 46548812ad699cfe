package oci

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	dockerref "github.com/distribution/reference"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/protocol"
)

// shortName returns the one spelling of a name: python:3 for docker.io/library/python:3.
func shortName(name string) (string, error) {
	parsed, err := dockerref.ParseDockerRef(name)
	if err != nil {
		return "", protocol.Errorf(protocol.CodeValidation,
			"%.300q is not an image name; write it in lower case, like python:3 or ghcr.io/team/app:v1", name)
	}
	short := dockerref.FamiliarString(parsed)
	if short == "host:latest" {
		return "", protocol.Errorf(protocol.CodeValidation,
			"the image name %q is reserved for this machine's own system; choose another", name)
	}
	return short, nil
}

// references is a directory that ties keys to image ids. Each has a file of its
// own, so reading one takes no lock and removing one works on a full disk.
type references string

type reference struct{ Key, ID string }

func fileFor(key string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(key))) }

func (r references) get(key string) (id string, err error) {
	var found reference
	err = readJSON(filepath.Join(string(r), fileFor(key)), &found)
	return found.ID, err
}

func (r references) set(key, id string) error {
	text, err := json.Marshal(reference{key, id})
	if err != nil {
		return err
	}
	return datadir.Dir(r).WriteFile(fileFor(key), text)
}

func (r references) remove(key string) error {
	return os.Remove(filepath.Join(string(r), fileFor(key)))
}

// all returns the references in order of key.
func (r references) all() (all []reference, err error) {
	files, err := visibleNames(string(r))
	if err != nil {
		return nil, err
	}
	for _, file := range files {
		var found reference
		if err := readJSON(filepath.Join(string(r), file), &found); err == nil {
			all = append(all, found)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	slices.SortFunc(all, func(a, b reference) int { return strings.Compare(a.Key, b.Key) })
	return all, nil
}

// to returns the keys that are tied to id.
func (r references) to(id string) (keys []string, err error) {
	all, err := r.all()
	for _, found := range all {
		if found.ID == id {
			keys = append(keys, found.Key)
		}
	}
	return keys, err
}
