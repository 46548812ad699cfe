// Package datadir opens the directory where an installation keeps its state,
// and tells the live processes that use it from the dead.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Format is the version of the directory's layout. A release that changes the
// layout raises it and migrates older directories in Open.
const Format = 1

const (
	formatFile = "FORMAT"
	tempPrefix = ".writing-"
)

// A Dir is the absolute path of an open data directory, with links resolved.
type Dir string

// Default returns where the data directory is when the user names none.
func Default() (string, error) {
	if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
		return filepath.Join(base, "agent-spaces"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no place for the data directory (%w); give --data-dir", err)
	}
	return filepath.Join(home, ".local", "share", "agent-spaces"), nil
}

// Open returns the data directory at path, and makes it if need be.
func Open(path string) (Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return "", fmt.Errorf("make the data directory: %w", err)
	}
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return "", fmt.Errorf("open the data directory: %w", err)
	}
	dir := Dir(path)
	text, err := os.ReadFile(dir.Path(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return dir, errors.Join(dir.WriteFile(formatFile, fmt.Appendln(nil, Format)), syncParents(path))
	}
	if err != nil {
		return "", fmt.Errorf("open the data directory: %w", err)
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return "", fmt.Errorf("%s holds no format number, so this is not a data directory; give another --data-dir",
			dir.Path(formatFile))
	}
	if format > Format {
		return "", fmt.Errorf("data directory %s has format %d, and this release reads up to %d; upgrade spaces",
			dir, format, Format)
	}
	return dir, nil
}

// Path returns a path inside the directory.
func (d Dir) Path(elements ...string) string {
	return filepath.Join(append([]string{string(d)}, elements...)...)
}

// RemoveDrafts removes what crashes left of WriteFile for these names, which nobody may be writing.
func (d Dir) RemoveDrafts(names ...string) {
	entries, _ := os.ReadDir(string(d)) // the next call tries again
	for _, entry := range entries {
		for _, name := range names {
			if strings.HasPrefix(entry.Name(), tempPrefix+name+"-") {
				_ = os.Remove(d.Path(entry.Name()))
			}
		}
	}
}

// WriteFile stores a private file, all or nothing, so that it survives a power failure.
func (d Dir) WriteFile(name string, content []byte) error {
	temp, err := os.CreateTemp(string(d), tempPrefix+filepath.Base(name)+"-*")
	if err != nil {
		return fmt.Errorf("write to the data directory: %w", err)
	}
	_, err = temp.Write(content)
	err = errors.Join(err, temp.Sync(), temp.Close())
	if err == nil {
		err = os.Rename(temp.Name(), d.Path(name))
	}
	if err != nil {
		return errors.Join(err, os.Remove(temp.Name()))
	}
	return Sync(filepath.Dir(d.Path(name)))
}
