// Bench measures Agent Spaces through its public interface, beside other ways
// to run the same work. docs/benchmarks.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"runtime"
	"slices"
	"syscall"
)

// A benchmark measures one kind of work and prints its table.
type benchmark struct {
	name string
	run  func(context.Context, *rig) error
}

var benchmarks = []benchmark{
	{"oneshot", oneShotPaced},
	{"humaneval", humanEval},
	{"pandas", pandasScript},
	{"libraries", otherLibraryScripts},
	{"churn", oneShotChurn},
	{"live", liveCommand},
	{"session", sessionCommand},
	{"exec", execProcess},
	{"density", density},
	{"transfer", largeTransfer},
	{"tree", treeTransfer},
	{"history", longHistory},
	{"kernel", kernelCell},
	{"context-fork", kernelFork},
	{"egress", egressDownload},
	{"secrets", secretsCost},
	{"capability", capabilityCall},
	{"policy", policyDecision},
	{"image", imageStart},
	{"sudo", sudoStart},
	{"snapshot", snapshotStart},
	{"fork", laterFork},
	{"build", imageBuild},
	{"solve", solveAttempt},
	{"desktop", desktopStart},
	{"docker-command", dockerCommand},
	{"docker-lifecycle", dockerLifecycle},
	{"docker-snapshot", dockerSnapshotStart},
	{"kubernetes-command", kubernetesCommand},
	{"kubernetes-create", kubernetesCreate},
	{"kubernetes-cost", kubernetesCost},
}

// A skipped error says what a benchmark needs and does not have.
type skipped string

func (s skipped) Error() string { return string(s) }

type options struct {
	spaces    string
	humanEval string
	pattern   string
	quick     bool
	list      bool
}

func main() {
	var o options
	flag.StringVar(&o.spaces, "spaces", "bin/spaces", "`path` of the program to measure")
	flag.StringVar(&o.humanEval, "humaneval", "", "`path` of HumanEval.jsonl.gz")
	flag.StringVar(&o.pattern, "run", "", "run only the benchmarks that match this `regexp`")
	flag.BoolVar(&o.quick, "quick", false, "take very few samples, only to see that the benchmarks work")
	flag.BoolVar(&o.list, "list", false, "print the names of those that would run")
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options, out io.Writer) (err error) {
	chosen, err := choose(o.pattern)
	if err != nil {
		return err
	}
	if o.list {
		for _, b := range chosen {
			fmt.Fprintln(out, b.name)
		}
		return nil
	}
	r, err := newRig(o, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.close()) }()
	if r.python, err = findPython(ctx, r); err != nil {
		return err
	}
	r.printf("%s/%s, %d CPUs, user %d, Python %s at %s", runtime.GOOS, runtime.GOARCH,
		runtime.NumCPU(), os.Getuid(), r.python.Version, r.python.Executable)
	r.findPeers(ctx)
	for _, b := range chosen {
		fmt.Fprintf(out, "\n== %s\n", b.name)
		err := b.run(ctx, r)
		if needs, ok := errors.AsType[skipped](err); ok {
			fmt.Fprintln(out, "skipped:", needs)
		} else if err != nil {
			return fmt.Errorf("%s: %w", b.name, err)
		}
	}
	return nil
}

func choose(pattern string) ([]benchmark, error) {
	wanted, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	var names []string
	chosen := slices.DeleteFunc(slices.Clone(benchmarks), func(b benchmark) bool {
		names = append(names, b.name)
		return !wanted.MatchString(b.name)
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("-run %q matches none of %v", pattern, names)
	}
	return chosen, nil
}
