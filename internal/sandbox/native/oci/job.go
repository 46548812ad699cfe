package oci

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/sandbox/layer"
)

const (
	maxParallelLayers = 3
	// maxDocument bounds a configuration or a manifest, which is read into memory.
	maxDocument = 8 << 20
)

// A job is one pull or import.
type job struct {
	store   *Store
	name    string
	scratch string
	budget  *layer.Budget

	mu       sync.Mutex
	progress Progress
	holds    []*os.File
}

// A blob is a layer's archive, wherever it is.
type blob struct {
	size int64
	open func(context.Context) (io.ReadCloser, error)
}

// run does work as a job, and clears up after it. retryAdvice is for explain.
func (s *Store) run(
	ctx context.Context, name string, progress Progress, retryAdvice string, work func(*job) (Image, error),
) (image Image, err error) {
	j := &job{store: s, progress: progress, budget: layer.NewBudget(s.dir, s.reserve)}
	if j.name, err = shortName(name); err != nil {
		return Image{}, err
	}
	if progress == nil {
		j.progress = func(string, int64, int64) {}
	}
	err = s.prepare()
	if err == nil {
		j.scratch, err = s.newScratch()
	}
	if err == nil {
		image, err = work(j)
		// What these fail to remove goes with the next sweep or collection.
		for _, held := range j.holds {
			_ = release(held)
		}
		_ = datadir.RemoveTree(j.scratch)
		_ = s.Collect()
	}
	if err != nil {
		return Image{}, j.explain(ctx, err, retryAdvice)
	}
	return image, nil
}

// A configuration is the part of an image's that matters here.
type configuration struct {
	OS, Architecture string
	Created          time.Time
	Config           struct {
		Env              []string
		User, WorkingDir string
	}
	RootFS struct {
		DiffIDs []string `json:"diff_ids"`
	}
}

func digestOf(content []byte) string {
	return fmt.Sprintf("%s%x", digestPrefix, sha256.Sum256(content))
}

// install stores the image with this configuration, and opens only the blobs that the store lacks.
func (j *job) install(ctx context.Context, step string, rawConfig []byte, blobs []blob) (Image, error) {
	var config configuration
	if err := json.Unmarshal(rawConfig, &config); err != nil {
		return Image{}, fmt.Errorf("its configuration: %w", err)
	}
	if config.OS != "" && config.OS != "linux" || config.Architecture != "" && config.Architecture != runtime.GOARCH {
		return Image{}, wrongPlatform(j.name, config.OS+"/"+config.Architecture)
	}
	made := record{
		Image{ID: digestOf(rawConfig), CreatedAt: config.Created, Env: map[string]string{}}, config.RootFS.DiffIDs,
	}
	made.User, made.Workdir = config.Config.User, config.Config.WorkingDir
	if len(made.Layers) != len(blobs) {
		return Image{}, fmt.Errorf("it has %d layers, and its configuration lists %d", len(blobs), len(made.Layers))
	}
	for _, variable := range config.Config.Env {
		if key, value, ok := strings.Cut(variable, "="); ok && key != "" && !strings.Contains(variable, "\x00") {
			made.Env[key] = value
		}
	}
	if err := j.fetchMissing(ctx, step, made.Layers, blobs); err != nil {
		return Image{}, err
	}
	return j.finish(ctx, made)
}

func (j *job) fetchMissing(ctx context.Context, step string, diffIDs []string, blobs []blob) error {
	missing, count := map[string]blob{}, &counter{job: j, step: step}
	for i, diffID := range diffIDs {
		if !isDigest(diffID) {
			return fmt.Errorf("%.80q is not a SHA-256 digest", diffID)
		}
		if _, seen := missing[diffID]; seen {
			continue
		}
		if err := j.hold(j.store.path(layersDir, diffID)); errors.Is(err, fs.ErrNotExist) {
			missing[diffID] = blobs[i]
			count.total += blobs[i].size
		} else if err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxParallelLayers)
	for diffID, blob := range missing {
		group.Go(func() error {
			archive, err := blob.open(ctx)
			if err != nil {
				return err
			}
			defer archive.Close()
			unpacked, err := j.unpack(ctx, io.TeeReader(archive, count))
			if err != nil {
				return err
			}
			if unpacked.DiffID != diffID {
				return fmt.Errorf("layer %s has the digest %s", diffID, unpacked.DiffID)
			}
			return j.publish(unpacked)
		})
	}
	return group.Wait()
}

func (j *job) hold(dir string) error {
	held, err := hold(dir)
	if err == nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.holds = append(j.holds, held)
	}
	return err
}

func (j *job) unpack(ctx context.Context, archive io.Reader) (*layer.Unpacked, error) {
	dir, err := os.MkdirTemp(j.scratch, "layer-")
	if err != nil {
		return nil, err
	}
	return layer.Unpack(ctx, archive, dir, j.store.owner, j.budget)
}

// publish moves a verified layer into the store and holds it, or holds the copy that is there already.
func (j *job) publish(unpacked *layer.Unpacked) error {
	// Sync before the rename, or a power failure could leave a layer of empty files.
	if err := datadir.SyncFilesystem(unpacked.Dir); err != nil {
		return err
	}
	place := j.store.path(layersDir, unpacked.DiffID)
	return j.store.locked(func() error {
		if err := os.Rename(unpacked.Dir, place); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return j.hold(place)
	})
}

// finish makes an image of layers that the job holds, unless the store has it, and gives it the job's name.
func (j *job) finish(ctx context.Context, made record) (Image, error) {
	place, staged := j.store.path(imagesDir, made.ID), filepath.Join(j.scratch, "image")
	err := j.hold(place)
	isNew := errors.Is(err, fs.ErrNotExist)
	if isNew {
		err = j.flatten(ctx, made, staged)
	}
	if err != nil {
		return Image{}, err
	}
	err = j.store.locked(func() (err error) {
		if err := ctx.Err(); err != nil {
			return err
		}
		if isNew {
			if err := os.Rename(staged, place); err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
			if err := datadir.Sync(filepath.Dir(place)); err != nil {
				return err
			}
		}
		if made, err = j.store.record(made.ID); err != nil {
			return err
		}
		return j.store.names.set(j.name, made.ID)
	})
	made.Name = j.name
	return made.Image, err
}

func (j *job) flatten(ctx context.Context, made record, dir string) (err error) {
	j.progress("assembling", 0, 0)
	tree, err := j.store.stack(made)
	if err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	if made.Size, err = tree.Flatten(ctx, filepath.Join(dir, rootDir), j.store.owner, j.budget); err != nil {
		return err
	}
	if made.CreatedAt.IsZero() {
		made.CreatedAt = time.Now().UTC()
	}
	text, err := json.Marshal(made)
	if err != nil {
		return err
	}
	return errors.Join(datadir.Dir(dir).WriteFile(recordFile, text), datadir.SyncFilesystem(dir))
}

// A counter reports the bytes written to it as a step's progress.
type counter struct {
	job         *job
	step        string
	done, total int64
}

func (c *counter) Write(p []byte) (int, error) {
	c.job.mu.Lock()
	defer c.job.mu.Unlock()
	c.done += int64(len(p))
	c.job.progress(c.step, c.done, c.total)
	return len(p), nil
}
