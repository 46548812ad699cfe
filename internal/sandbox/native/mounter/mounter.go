//go:build linux

// Package mounter is the helper process that opens detached mounts for the native backend where the server
// itself has no right to: `spaces-guest mounter`. It has a user and a mount namespace of its own.
//
// It is not part of a template, because it sees the host's files. From Linux 6.12 a capability in a user
// namespace can list that namespace's mount namespaces, and a warm parent has one in its template's.
package mounter

import (
	"errors"
	"io"
	"os"

	"github.com/agent-spaces/spaces/internal/linux/mounts"
	"github.com/agent-spaces/spaces/internal/linux/self"
	"github.com/agent-spaces/spaces/internal/wire"
)

// Run answers each wire.MountJob with detached mounts, until the host closes the channel.
func Run() error {
	host := wire.InheritedChannel()
	if err := self.CloseInherited(); err != nil {
		return err
	}
	for {
		var job wire.MountJob
		if _, err := host.Receive(&job); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		opened, err := runJob(job)
		err = host.Reply(err, opened...)
		wire.CloseFiles(opened...)
		if err != nil {
			return err
		}
	}
}

func runJob(job wire.MountJob) ([]*os.File, error) {
	for _, dir := range job.GiveToRoot {
		if err := os.Lchown(dir, 0, 0); err != nil {
			return nil, err
		}
	}
	return mounts.OpenAll(job)
}
