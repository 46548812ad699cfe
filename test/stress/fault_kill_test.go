package stress

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/agent-spaces/spaces/internal/cli/clitest"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/testkit/expecttest"
	"github.com/agent-spaces/spaces/protocol"
)

var faultSeed = flag.Uint64("fault-seed", 1, "chooses the work and the moments of the faults")

// A trial is a server with tenants, whom faults interrupt.
type trial struct {
	t       *testing.T
	server  *clitest.Server
	dice    *rand.Rand
	tenants []*tenant
	before  census
}

func newTrial(t *testing.T) *trial {
	r := &trial{t: t, server: serveNative(t, "--pool-size=2"), dice: rand.New(rand.NewPCG(*faultSeed, 0))}
	for i := range uint64(6) {
		r.tenants = append(r.tenants, &tenant{
			server: r.server, api: r.server.Client(), name: fmt.Sprintf("tenant%d-x", i),
			dice: rand.New(rand.NewPCG(*faultSeed, i+1)),
		})
	}
	r.before = takeCensus(t, r.server)
	return r
}

// interrupt calls fault at a random moment of the tenants' work. Only then may a change
// fail, and only as excused allows. The moment is counted in changes, so a slow machine does as much.
func (r *trial) interrupt(fault func(), excused func(error) bool) {
	var struck, over atomic.Bool
	var working sync.WaitGroup
	var left atomic.Int64
	left.Store(1 + r.dice.Int64N(60))
	due := make(chan struct{})
	strike := sync.OnceFunc(func() { close(due) })
	for _, n := range r.tenants {
		working.Go(func() {
			defer strike()
			for !over.Load() {
				if err := n.step(r.t.Context()); err != nil {
					n.cutShort++
					if !struck.Load() || !excused(err) {
						r.t.Errorf("%s: %s %v", n.name, protocol.CodeOf(err), err)
					}
					return
				}
				n.acknowledged++
				if left.Add(-1) == 0 {
					strike()
				}
			}
		})
	}
	<-due
	time.Sleep(r.within(20 * time.Millisecond))
	struck.Store(true)
	fault()
	over.Store(true)
	working.Wait()
}

func (r *trial) within(most time.Duration) time.Duration {
	return time.Duration(r.dice.Int64N(int64(most)))
}

func (r *trial) audit() {
	r.t.Helper()
	records, err := store.Open(r.t.Context(), filepath.Join(r.server.DataDir, "spaces.db"))
	if err != nil {
		r.t.Fatal(err)
	}
	// No route lists the runs of one-shots.
	running, err := records.RunningRuns(r.t.Context())
	if errors.Join(err, records.Close()) != nil || len(running) > 0 {
		r.t.Errorf("still running: %+v, %v", running, err)
	}
	var auditing sync.WaitGroup
	for _, n := range r.tenants {
		auditing.Go(func() {
			if err := n.audit(r.t.Context()); err != nil {
				r.t.Errorf("%s: %v", n.name, err)
			}
		})
	}
	auditing.Wait()
	if r.t.Failed() {
		r.t.FailNow()
	}
}

// finish destroys all, checks that nothing is left, and logs the counts.
func (r *trial) finish(faults string) {
	r.t.Helper()
	acknowledged, cutShort := 0, 0
	for _, n := range r.tenants {
		acknowledged, cutShort = acknowledged+n.acknowledged, cutShort+n.cutShort
		for len(n.spaces) > 0 {
			if err := n.destroy(r.t.Context(), n.spaces[0]); err != nil {
				r.t.Fatal(err)
			}
		}
	}
	awaitCensus(r.t, r.server, r.before)
	for pattern, want := range map[string]int{
		"spaces/*": 0, "snapshots/*": 0, "creating/*": 0, ".*": 0, "owners/*": 1,
	} {
		if found, _ := filepath.Glob(filepath.Join(r.server.DataDir, pattern)); len(found) != want {
			r.t.Errorf("left over: %q", found)
		}
	}
	r.t.Logf("seed %d: %s; %d changes acknowledged, %d cut short", *faultSeed, faults, acknowledged, cutShort)
}

// childrenOf returns handles, so that a signal cannot reach another process that has taken the id.
func childrenOf(parent int) (children []*os.Process) {
	lists, _ := filepath.Glob(fmt.Sprint("/proc/", parent, "/task/*/children"))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for _, field := range strings.Fields(string(text)) {
			pid, _ := strconv.Atoi(field)
			child, err := os.FindProcess(pid)
			if err == nil && strings.Contains(statusOf(child), fmt.Sprintf("\nPPid:\t%d\n", parent)) {
				children = append(children, child)
			}
		}
	}
	return children
}

// startedBy returns a server's children and theirs: its templates, and their guests and warm parents.
func startedBy(server *clitest.Server) (all []*os.Process) {
	for _, child := range childrenOf(server.Pid()) {
		all = append(append(all, childrenOf(child.Pid)...), child)
	}
	return all
}

const guestCommand, templateCommand = "spaces-guest\x00", "spaces-guest\x00template\x00"

func commandLineOf(process *os.Process) string {
	line, _ := os.ReadFile(fmt.Sprint("/proc/", process.Pid, "/cmdline"))
	return string(line)
}

func statusOf(process *os.Process) string {
	status, _ := os.ReadFile(fmt.Sprint("/proc/", process.Pid, "/status"))
	return string(status)
}

func awaitEnd(t *testing.T, processes []*os.Process) {
	t.Helper()
	for _, process := range processes {
		eventually(t, fmt.Sprint("process ", process.Pid, " has ended"), func() bool {
			status := statusOf(process)
			return process.Signal(syscall.Signal(0)) != nil ||
				strings.Contains(status, "\nState:\tZ") && strings.Contains(status, "\nThreads:\t1\n")
		})
		_ = process.Release()
	}
}

var must, eventually = expecttest.Must, expecttest.Eventually

func faultCount(short, whole int) int {
	if *long {
		return whole
	}
	return short
}

func TestFaultKillingTheServerLosesNothingRepeatsNothingAndLeavesNothing(t *testing.T) {
	r := newTrial(t)
	var orphans []*os.Process
	var cgroups []string
	kill := func() {
		orphans = append(orphans, startedBy(r.server)...)
		r.server.Signal(syscall.SIGKILL)
		r.server.Wait()
		records, _ := filepath.Glob(filepath.Join(r.server.DataDir, "owners/*/cgroups"))
		for _, record := range records {
			text, _ := os.ReadFile(record)
			cgroups = append(cgroups, strings.Fields(string(text))...)
		}
	}
	kills, starting, startUp := faultCount(5, 100), 0, time.Duration(0)
	for round := range kills {
		r.interrupt(kill, func(err error) bool { return protocol.CodeOf(err) == "" && !errors.Is(err, errRunBroke) })
		if round%2 == 1 {
			r.server.Launch()
			time.Sleep(r.within(startUp))
			kill()
			starting++
		}
		began := time.Now()
		r.server.Start()
		startUp = time.Since(began)
		r.audit()
		awaitEnd(t, orphans)
		orphans = nil
	}
	r.finish(fmt.Sprintf("%d kills under work, and %d more during start-up", kills, starting))
	for _, cgroup := range cgroups {
		if _, err := os.Stat(cgroup); err == nil {
			t.Errorf("left over: %s", cgroup)
		}
	}
}

func TestFaultKillingGuestsLosesNothingAndLeavesNothing(t *testing.T) {
	r := newTrial(t)
	killed := 0
	for range faultCount(5, 100) {
		var victims []*os.Process
		r.interrupt(func() {
			for _, child := range startedBy(r.server) {
				// The others are warm parents, and the tools that make and resize disks.
				// A template takes all its guests with it.
				name := commandLineOf(child)
				chosen := name == guestCommand && r.dice.IntN(3) > 0 || name == templateCommand && r.dice.IntN(5) == 0
				if chosen && child.Kill() == nil {
					victims = append(victims, child)
				}
			}
		}, func(err error) bool {
			return protocol.CodeOf(err) == protocol.CodeUnavailable || errors.Is(err, errRunBroke)
		})
		awaitEnd(t, victims)
		killed += len(victims)
		r.audit()
	}
	if killed == 0 {
		t.Error("no guest was found to kill")
	}
	r.finish(fmt.Sprint(killed, " guests killed"))
}

// A start lasts a few milliseconds, so kills at random moments of other work seldom fall within one.
func TestFaultKillingWhatIsStartingGives503AndLeavesNothing(t *testing.T) {
	r := newTrial(t)
	var over atomic.Bool
	var killing sync.WaitGroup
	killing.Go(func() {
		for !over.Load() {
			// The pauses vary widely, since a start that needs a new template takes much longer than others.
			time.Sleep(r.within(time.Millisecond << r.dice.IntN(6)))
			templatesToo := r.dice.IntN(4) == 0
			for _, child := range startedBy(r.server) {
				if name := commandLineOf(child); name == guestCommand || templatesToo && name == templateCommand {
					_ = child.Kill() // it may have ended
				}
				_ = child.Release()
			}
		}
	})
	refused := 0
	for range faultCount(300, 10000) {
		_, err := r.tenants[0].api.RunOnce(t.Context(), protocol.OneShot{Message: commandsOf("true")})
		if protocol.CodeOf(err) == protocol.CodeUnavailable {
			refused++
		} else if err != nil {
			t.Error(err)
		}
	}
	over.Store(true)
	killing.Wait()
	if refused == 0 {
		t.Error("no kill fell within a start")
	}
	r.finish(fmt.Sprint(refused, " starts cut short"))
}
