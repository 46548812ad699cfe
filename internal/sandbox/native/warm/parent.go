//go:build linux

package warm

import (
	"cmp"
	"context"
	"embed"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agent-spaces/spaces/internal/sandbox/native/seccomp"
	"github.com/agent-spaces/spaces/internal/wire"
)

//go:embed python/*.py
var python embed.FS

const (
	// sourceDir holds those files in a parent's own memory, until it has loaded them.
	sourceDir    = wire.SharedMemory + "/.warm"
	startTimeout = 2 * time.Minute
	// stallTimeout is how long a parent may leave a request unread.
	stallTimeout         = 500 * time.Millisecond
	maxReport, maxOutput = 4 << 20, 4 << 10
)

// A parent is an interpreter that waits for requests to fork. It runs an image's code, so all that it says is hostile.
type parent struct {
	requests wire.Channel
	stop     func()
	started  time.Time
	report
	// sources are the host's paths of Files, if those can change.
	sources []string

	// These are under the lock of the pool.
	lastUsed time.Time
	idle     *time.Timer

	mu sync.Mutex
	// unread is the size of its queue after the last request, which has not shrunk since progressed.
	unread     int
	progressed time.Time
}

// A report is what a parent says once it is ready.
type report struct {
	// Imports are the first of those that it was asked for, as far as they can be done ahead of time.
	Imports []string
	// Files are those that it has loaded, and the directories on its path.
	Files []string
	// Memory is its own, which its children share and are not charged for.
	Memory int64
}

func startParent(ctx context.Context, k interpreter, imports []string) (_ *parent, err error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	config, err := k.config(imports)
	if err != nil {
		return nil, err
	}
	output, theirOutput, outputErr := os.Pipe()
	reports, theirReports, reportsErr := os.Pipe()
	defer wire.CloseFiles(output, reports)
	p := &parent{started: time.Now(), stop: func() {}}
	err = errors.Join(outputErr, reportsErr)
	if err == nil {
		var stop func()
		p.requests, stop, err = k.site.Start(ctx, config, theirOutput, theirReports)
		if stop != nil {
			p.stop = stop
		}
	}
	wire.CloseFiles(theirOutput, theirReports)
	if err == nil {
		defer context.AfterFunc(ctx, func() { _ = reports.Close() })()
		err = p.awaitReport(reports, output, imports)
	}
	if err != nil {
		p.stop()
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	for _, file := range p.Files {
		if source, changes := k.site.HostPath(file); changes {
			p.sources = append(p.sources, source)
		}
	}
	p.Files = nil
	return p, nil
}

func (k interpreter) config(imports []string) (wire.Parent, error) {
	filter, err := seccomp.ChildFilter()
	if err != nil {
		return wire.Parent{}, err
	}
	config := wire.Parent{Files: map[string]string{}, Argv: []string{k.python}, Env: strings.Split(k.env, "\x00")}
	settings, err := json.Marshal(map[string]any{
		"Python": k.python, "Flags": k.flags, "Env": config.Env, "Filter": hex.EncodeToString(filter),
		"Standard": standard, "Imports": append([]string{}, imports...),
	})
	if k.flags != "" {
		config.Argv = append(config.Argv, "-"+k.flags)
	}
	config.Argv = append(config.Argv, sourceDir+"/main.py", string(settings))
	sources, _ := python.ReadDir("python") // embedded files can be read
	for _, source := range sources {
		content, _ := python.ReadFile(path.Join("python", source.Name()))
		config.Files[path.Join(sourceDir, source.Name())] = string(content)
	}
	return config, err
}

// awaitReport refuses a parent that has printed anything, as a cold start would then have too.
func (p *parent) awaitReport(reports, output *os.File, asked []string) error {
	err := json.NewDecoder(io.LimitReader(reports, maxReport)).Decode(&p.report)
	printed := make([]byte, maxOutput)
	var size int
	if err != nil { // it is ending, and may still be saying why
		_ = output.SetReadDeadline(time.Now().Add(time.Second))
		size, _ = io.ReadFull(output, printed)
	} else if raw, err := output.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { size, _ = unix.Read(int(fd), printed) })
	}
	lines := strings.Split(strings.TrimSpace(string(printed[:max(0, size)])), "\n")
	last := strings.Trim(strconv.Quote(lines[len(lines)-1]), `"`)
	switch {
	case err != nil:
		return fmt.Errorf("%.200s", cmp.Or(last, "it ended before it was ready"))
	case size > 0:
		return fmt.Errorf("it prints as it starts: %.200s", last)
	case len(p.Imports) > len(asked) || !slices.Equal(p.Imports, asked[:len(p.Imports)]):
		return errors.New("it imported what it was not asked to")
	}
	return nil
}

// upToDate reports whether a cold start would load the same files. Any change, a rename too, sets a file's ctime.
func (p *parent) upToDate() bool {
	const clockTick = 10 * time.Millisecond // by which a file's time may lag
	for _, source := range p.sources {
		var stat unix.Stat_t
		if unix.Stat(source, &stat) != nil || !time.Unix(stat.Ctim.Unix()).Before(p.started.Add(-clockTick)) {
			return false
		}
	}
	return true
}

// requestFork asks for a child, and reports whether the parent seems to be working. It never waits.
func (p *parent) requestFork(files, cgroups []*os.File) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unread == 0 || p.queued() < p.unread {
		p.progressed = time.Now()
	}
	if time.Since(p.progressed) > stallTimeout ||
		p.requests.SetWriteDeadline(time.Now().Add(10*time.Millisecond)) != nil {
		return false
	}
	namespaces := len(files) - 1
	err := wire.SendFiles(p.requests.File, []byte(strconv.Itoa(namespaces)), slices.Concat(files, cgroups)...)
	p.unread = p.queued()
	return err == nil
}

func (p *parent) queued() (bytes int) {
	if raw, err := p.requests.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { bytes, _ = unix.IoctlGetInt(int(fd), unix.SIOCOUTQ) })
	}
	return bytes
}
