package datadir

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// SyncFilesystem is Sync for all on the filesystem that holds path, other programs' files too.
func SyncFilesystem(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(unix.Syncfs(int(file.Fd())), file.Close())
}
