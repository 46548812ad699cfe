package native

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/datadir/subid"
	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/sandbox/native/snapshots"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

func (s *instance) Snapshot(ctx context.Context, id string) (_ sandbox.Image, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return sandbox.Image{}, guestclient.ErrGone
	}
	b := s.backend
	made := sandbox.Image{ID: id, CreatedAt: time.Now()}
	made.Size, err = s.writeSnapshot(ctx, made.ID)
	if errors.Is(err, snapshots.ErrBaselineGone) ||
		(protocol.CodeOf(err) == protocol.CodeAtCapacity && b.images.snapshots.Evict()) {
		made.Size, err = s.writeSnapshot(ctx, made.ID)
	}
	if err != nil {
		return sandbox.Image{}, err
	}
	return made, nil
}

// writeSnapshot commits a snapshot, makes it the sandbox's baseline, and returns its size.
func (s *instance) writeSnapshot(ctx context.Context, id string) (size int64, err error) {
	b, store := s.backend, s.backend.images.snapshots
	if b.diskGuard.full() {
		return 0, errDiskFull
	}
	defer func() { err = b.diskGuard.explain(err) }()
	draft, err := os.MkdirTemp(b.owner.Scratch, ".snapshot-")
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, datadir.RemoveTree(draft)) }() // gone already after the commit
	job := s.flattenJob(draft)
	s.useBaseline(&job)
	if size, err = b.flatten(ctx, job, s.layers.ids, s.storage.mount, s.client.Freeze); err != nil {
		return 0, err
	}
	record := s.layers.Record
	record.System = record.System || s.sudo
	record.Sudo, record.Swapped = s.sudo, record.Root != s.root
	record.OnBase = record.System && s.layers.image != ""
	if err := store.Commit(id, draft, record); err != nil {
		return 0, err
	}
	if _, err := os.Stat(filepath.Join(store.Path(id), filesDir+wire.ManifestSuffix)); err == nil {
		store.SetBaseline(id, s.storage.dir)
	}
	return size, nil
}

// useBaseline lets a job link to the sandbox's last snapshot, if that was taken
// on the same layers and since the machine started. A power failure can keep a
// file's new data and lose its new ctime, or the reverse.
func (s *instance) useBaseline(job *wire.Flatten) {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return
	}
	job.Baseline = s.backend.images.snapshots.Baseline(s.storage.dir)
	job.Epoch = fmt.Sprintln(string(bytes.TrimSpace(boot)), s.id,
		s.root, s.layers.files, s.layers.skeleton, s.layers.system, s.layers.image)
}

// The descriptors of the process that flattens.
const (
	flattenProgram = "/proc/self/fd/3"
	flattenDisk    = "/proc/self/fd/4"
)

func (s *instance) flattenJob(draft string) wire.Flatten {
	limit := int64(s.limits.DiskMB) << 20
	job := wire.Flatten{
		// The margin is for what a full disk holds beyond its nominal size.
		Limit: limit + limit/16, Marks: userXattrPrefix,
		KeepOwners: !s.layers.ids.sharedUID(), Dest: draft,
	}
	own := s.storage.contents()
	if s.storage.mount != nil {
		own, job.Marks = flattenDisk, hostXattrPrefix
	}
	files := wire.Tree{Upper: filepath.Join(own, filesDir), Name: filesDir, Only: wire.WritableDirs}
	if s.layers.filesCopied {
		files.Lowers = []string{filepath.Join(s.storage.dir, swappedDir)}
	} else if s.layers.files != "" {
		files.Lowers = []string{s.layers.files}
	}
	// Files that are linked from the lower snapshot keep their owners on disk, so the new ones must match them.
	if s.layers.Root != s.root {
		files.Swap = [2]uint32{hostIDBase, hostIDBase + wire.UID}
	}
	job.Trees = []wire.Tree{files}

	// Only the changes to the image are kept. The host's files are not ours to link to, and an OCI image's are many.
	system := wire.Tree{Name: systemDir, Shared: true, Partial: s.layers.lease == nil, OnBase: s.layers.image != ""}
	if s.sudo {
		system.Upper = filepath.Join(own, systemDir)
	}
	if s.sudo && !system.Partial {
		system.Lowers = []string{s.layers.skeleton}
	}
	system.Lowers = append(system.Lowers, nonEmpty(s.layers.system, s.layers.image)...)
	if s.sudo || s.layers.System {
		job.Trees = append(job.Trees, system)
	}
	return job
}

// flatten has the guest program write a job's trees, and returns their size. disk may be nil.
// They are read within freeze, and synced after it.
func (b *backend) flatten(
	ctx context.Context, job wire.Flatten, ids identity, disk *os.File,
	freeze func(context.Context, func() error) error,
) (_ int64, err error) {
	job.Scratch = filepath.Join(job.Dest, "links")
	request, err := json.Marshal(job)
	if err != nil {
		return 0, err
	}
	if err := os.Mkdir(job.Scratch, 0o700); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(job.Scratch)) }()
	var stderr bytes.Buffer
	process := exec.CommandContext(ctx, flattenProgram, wire.FlattenArg, string(request))
	process.Env, process.Stderr, process.ExtraFiles = []string{}, &stderr, []*os.File{b.guest, disk}
	process.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if ids.subordinate {
		subid.Prepare(process.SysProcAttr)
	} else if ids.sharedUID() {
		// As root there, it can read the user's files whatever their modes.
		process.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER
		process.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: ids.hostUID, Size: 1}}
		process.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: ids.hostGID, Size: 1}}
	}
	begin, beginErr := process.StdinPipe() // it ends when that closes
	printed, err := process.StdoutPipe()
	if err = errors.Join(err, beginErr); err == nil {
		err = process.Start()
	}
	if err == nil && ids.subordinate {
		err = ids.applyTo(process.Process.Pid)
	}
	var size []byte
	if err == nil {
		err = freeze(ctx, func() (err error) {
			_, _ = fmt.Fprintln(begin) // if it has died, Wait says how
			size, err = io.ReadAll(printed)
			return err
		})
	}
	if err != nil {
		if process.Process != nil {
			_, _ = process.Process.Kill(), process.Wait() // err says what went wrong
		}
		return 0, err
	}
	err = process.Wait()
	why := strings.TrimSpace(stderr.String())
	code := process.ProcessState.ExitCode()
	switch {
	case err == nil:
		return strconv.ParseInt(string(size), 10, 64)
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	case code == wire.ExitOverLimit:
		return 0, protocol.Errorf(protocol.CodeConflict, "cannot take a snapshot: %s; delete some first", why)
	case code == wire.ExitDiskFull:
		return 0, protocol.Errorf(protocol.CodeAtCapacity,
			"the snapshot would leave the disk that holds the data directory under %d MiB free; "+
				"free some, or remove snapshots", wire.DiskReserve>>20)
	}
	return 0, fmt.Errorf("take a snapshot: %w: %s", err, why)
}
