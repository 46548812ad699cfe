package stress

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/protocol"
)

// A census counts what one server holds, and nothing else on the machine.
//
// It leaves out idle connections that their clients keep open, and the database, which
// holds history and a bounded number of descriptors. The pool counts, and it keeps sandboxes of
// recent images, limits and keys too: a suite that varies those needs --pool-size 0, or fillPool.
type census struct {
	requests, spaces, pooled                           int
	descriptors, goroutines                            int
	processes, mounts, cgroups, loopDevices, diskFiles int
	// memoryKB is resident and anonymous: what the server has allocated.
	memoryKB, diskKB int
}

// excess names what c has more of than before. A goroutine or two come and go
// with timers. Go keeps freed memory for minutes, and SQLite's caches fill.
func (c census) excess(before census) (found []string) {
	for _, count := range []struct {
		name               string
		now, before, slack int
	}{
		{"requests in flight", c.requests, before.requests, 0},
		{"live spaces", c.spaces, before.spaces, 0},
		{"descriptors", c.descriptors, before.descriptors, 0},
		{"goroutines", c.goroutines, before.goroutines, 2},
		{"child processes", c.processes, before.processes, 0},
		{"mounts", c.mounts, before.mounts, 0},
		{"cgroups", c.cgroups, before.cgroups, 0},
		{"loop devices", c.loopDevices, before.loopDevices, 0},
		{"files", c.diskFiles, before.diskFiles, 4},
		{"KiB of disk", c.diskKB, before.diskKB, 1 << 10},
		{"KiB of memory", c.memoryKB, before.memoryKB, 96 << 10},
	} {
		if count.now > count.before+count.slack {
			found = append(found, fmt.Sprintf("%s: %d, from %d", count.name, count.now, count.before))
		}
	}
	return found
}

// takeCensus counts once the server has come to rest, its pool full.
func takeCensus(t testing.TB, server *clitest.Server) census {
	t.Helper()
	last, alike := countNow(t, server), 0
	for deadline := time.Now().Add(time.Minute); alike < 5; {
		if time.Now().After(deadline) {
			t.Fatalf("the server does not come to rest: %+v", last)
		}
		time.Sleep(50 * time.Millisecond)
		now := countNow(t, server)
		alike++
		if now.pooled != last.pooled || now.processes < now.pooled ||
			now.descriptors != last.descriptors || now.cgroups != last.cgroups {
			alike = 0
		}
		last = now
	}
	return last
}

// fillPool has the pool keep sandboxes for these keys, of which it serves four.
func fillPool(t testing.TB, keys ...*client.Client) {
	t.Helper()
	for _, key := range keys {
		if _, err := key.RunOnce(t.Context(), protocol.OneShot{Message: shellMessage("true")}); err != nil {
			t.Fatal(err)
		}
	}
}

// endParents stands in for the minutes after which the server's idle warm parents end.
func endParents(server *clitest.Server) {
	for _, process := range startedBy(server) {
		if strings.Contains(commandLineOf(process), "/.warm/main.py") {
			_ = process.Kill() // it may have ended
		}
		_ = process.Release()
	}
}

// awaitCensus waits until the server holds no more than before, and returns what it then holds.
func awaitCensus(t testing.TB, server *clitest.Server, before census) census {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		endParents(server)
		now := countNow(t, server)
		// A pool that is still filling could hide a leak of as much.
		if len(now.excess(before)) == 0 && now.pooled >= before.pooled {
			return now
		}
		if time.Now().After(deadline) {
			t.Fatalf("not back where it began, with %d sandboxes in the pool, from %d:\n%s\nopen: %q",
				now.pooled, before.pooled, strings.Join(now.excess(before), "\n"), descriptorsOf(server))
		}
	}
}

func countNow(t testing.TB, server *clitest.Server) census {
	t.Helper()
	proc, metrics := fmt.Sprint("/proc/", server.Pid()), metricsOf(t, server)
	c := census{
		requests: metrics["agent_spaces_http_requests_in_flight"] - 1,
		spaces:   metrics["agent_spaces_spaces"], pooled: metrics["agent_spaces_pool_sandboxes"],
		processes: countDescendants(proc), cgroups: countCgroups(server.DataDir),
	}
	open, connected := descriptorsOf(server), connectionsOf(server)
	c.descriptors = len(slices.DeleteFunc(open, func(target string) bool {
		return connected[target] || isDatabase(target)
	}))
	c.goroutines = metrics["go_goroutines"] - len(connected)

	status, _ := os.ReadFile(proc + "/status")
	_, resident, _ := strings.Cut(string(status), "RssAnon:")
	if _, err := fmt.Sscan(resident, &c.memoryKB); err != nil {
		t.Fatalf("%s/status: %v", proc, err)
	}
	mounts, _ := os.ReadFile(proc + "/mountinfo")
	c.mounts = bytes.Count(mounts, []byte(server.DataDir+"/"))
	backings, _ := filepath.Glob("/sys/block/loop*/loop/backing_file")
	for _, backing := range backings {
		if path, _ := os.ReadFile(backing); bytes.HasPrefix(path, []byte(server.DataDir+"/")) {
			c.loopDevices++
		}
	}
	_ = filepath.WalkDir(server.DataDir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || isDatabase(path) || entry.IsDir() && filepath.Dir(path) == server.DataDir {
			return nil //nolint:nilerr // it has just been removed
		}
		if info, err := entry.Info(); err == nil {
			c.diskFiles++
			c.diskKB += int(info.Sys().(*syscall.Stat_t).Blocks / 2)
		}
		return nil
	})
	return c
}

func isDatabase(path string) bool { return strings.HasPrefix(filepath.Base(path), "spaces.db") }

// metricsOf returns the server's metrics by name, with any labels.
func metricsOf(t testing.TB, server *clitest.Server) map[string]int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/metrics", nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("Authorization", "Bearer "+clitest.AdminKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("/metrics: %s, %v", response.Status, err)
	}
	metrics := map[string]int{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if number, err := strconv.ParseFloat(value, 64); err == nil {
			metrics[name] = int(number)
		}
	}
	return metrics
}

func descriptorsOf(server *clitest.Server) (targets []string) {
	links, _ := filepath.Glob(fmt.Sprint("/proc/", server.Pid(), "/fd/*"))
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// connectionsOf returns the server's sockets that a client holds open, named as descriptorsOf does.
func connectionsOf(server *clitest.Server) map[string]bool {
	const local, state, inode, established = 1, 3, 9, "01"
	address, _ := url.Parse(server.URL)
	port, _ := strconv.Atoi(address.Port())
	table, _ := os.ReadFile(fmt.Sprint("/proc/", server.Pid(), "/net/tcp"))
	sockets := map[string]bool{}
	for line := range strings.Lines(string(table)) {
		row := strings.Fields(line)
		if row[state] == established && strings.HasSuffix(row[local], fmt.Sprintf(":%04X", port)) {
			sockets["socket:["+row[inode]+"]"] = true
		}
	}
	return sockets
}

func countDescendants(proc string) (count int) {
	lists, _ := filepath.Glob(proc + "/task/*/children")
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for _, child := range strings.Fields(string(children)) {
			count += 1 + countDescendants("/proc/"+child)
		}
	}
	return count
}

// countCgroups counts those of the data directory's owners, live or dead, each of which records its own.
func countCgroups(dataDir string) (count int) {
	records, _ := filepath.Glob(filepath.Join(dataDir, "owners", "*", "cgroups"))
	for _, record := range records {
		tops, _ := os.ReadFile(record)
		for _, top := range strings.Fields(string(tops)) {
			_ = filepath.WalkDir(top, func(_ string, entry fs.DirEntry, err error) error {
				if err == nil && entry.IsDir() && entry.Name() != "warm" { // which holds the parents' own, and stays
					count++
				}
				return nil
			})
		}
	}
	return count
}
