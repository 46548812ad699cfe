//go:build linux

// Package pod holds the two other jobs of the guest's program on Kubernetes: a pod's init container, and the
// probe that tells whether the cluster enforces network policies.
package pod

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"strconv"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// Prepare fills the pod's volumes. It may be repeated, and keeps the files that are there.
func Prepare(user string) error {
	id, err := strconv.Atoi(user)
	if err != nil {
		return err
	}
	for _, dir := range wire.PodDirs {
		mode := fs.FileMode(0o755)
		if dir == wire.Tmp || dir == wire.VarTmp {
			mode = 0o777 | fs.ModeSticky
		}
		dir = path.Join(wire.PodFiles, wire.PodSubPath(dir))
		if err := os.MkdirAll(dir, mode); err != nil {
			return err
		}
		if err := errors.Join(os.Chmod(dir, mode), os.Chown(dir, id, id)); err != nil {
			return err
		}
	}
	return copySelf()
}

func copySelf() error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer self.Close()
	copied, err := os.OpenFile(wire.PodGuest, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, self)
	return errors.Join(err, copied.Close())
}

const (
	tryTime = time.Second
	// The canary pod has a deny-all policy, and the control pod has none. The canary must fail for longer than
	// the control may, so that a network which is only slow to come up cannot pass for a policy.
	canaryMisses, controlMisses = 4, 2
	// canaryHits is how many tries may get through before a policy applies.
	canaryHits = 8
)

// Probe tries a TCP address once a second, and returns wire.Reached or wire.Blocked.
func Probe(role, address string) int {
	enoughHits, enoughMisses := canaryHits, canaryMisses
	if role == wire.Control {
		enoughHits, enoughMisses = 1, controlMisses
	}
	hits, misses := 0, 0
	for pace := time.Tick(tryTime); ; <-pace {
		conn, err := net.DialTimeout("tcp", address, tryTime)
		if err == nil {
			_ = conn.Close()
			hits, misses = hits+1, 0
		} else {
			misses++
		}
		switch {
		case hits == enoughHits:
			return wire.Reached
		case misses == enoughMisses:
			fmt.Fprint(os.Stderr, err)
			return wire.Blocked
		}
	}
}
