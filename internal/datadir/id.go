package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// InstallationFile holds the ID that marks a data directory's pods, and its spaces in a shared database.
const InstallationFile = "installation"

// ID returns a name that no other data directory has, unless it is a copy. It
// is made on first use, and kept in the named file.
func (d Dir) ID(file string) (string, error) {
	id, err := os.ReadFile(d.Path(file))
	if errors.Is(err, fs.ErrNotExist) {
		if err := d.CreateFile(file, fmt.Appendln(nil, strings.ToLower(rand.Text()[:12]))); err != nil {
			return "", err
		}
		id, err = os.ReadFile(d.Path(file))
	}
	if err == nil && strings.TrimSpace(string(id)) == "" {
		err = fmt.Errorf("%s is empty; restore it, or delete it to start afresh", d.Path(file))
	}
	return strings.TrimSpace(string(id)), err
}

// CreateFile is WriteFile, but leaves the file as it is if it exists, or if another process makes it first.
func (d Dir) CreateFile(name string, content []byte) error {
	temp := "." + name + "-" + rand.Text()
	if err := d.WriteFile(temp, content); err != nil {
		return err
	}
	defer os.Remove(d.Path(temp))
	// Unlike a rename, a link replaces nothing.
	if err := os.Link(d.Path(temp), d.Path(name)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return Sync(string(d))
}
