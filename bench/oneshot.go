package main

import (
	"context"
	"time"

	"github.com/agent-spaces/spaces/client"
)

// jobs is how many programs run at once where a benchmark keeps the machine busy.
const jobs = 2

// oneShotPaced is what an agent sees, whose calls leave the pool time to refill.
func oneShotPaced(ctx context.Context, r *rig) error {
	const program, want = "print(1)", "1\n"
	r.printf("python3 -c '%s' in a fresh space, 50 ms between calls", program)
	peers := contendersOf(r.peers, printing(want, r.python.Executable, "-c", program))
	return r.withServer(ctx, func(spaces *client.Client) error {
		ours := contender{
			name: "POST /v1/runs", goal: 0.5, work: posting(spaces, want, shell("python3 -c '"+program+"'")),
		}
		return r.compare(ctx, schedule{
			rounds: 200, callsPerTurn: 1, pause: 50 * time.Millisecond, warmUp: true,
		}, append(peers, ours))
	})
}

// oneShotChurn leaves no idle time in which to hide the making and removing of sandboxes.
func oneShotChurn(ctx context.Context, r *rig) error {
	if r.bubblewrap == nil {
		return needsBubblewrap
	}
	calls := 300
	if r.quick {
		calls = 10
	}
	r.printf("%d of uname, a fresh space each, %d at a time", calls, jobs)
	return r.withServer(ctx, func(spaces *client.Client) error {
		isolating := r.peers[1:]
		contenders := append(contendersOf(isolating, printing(uname.want, uname.command)),
			contender{name: "POST /v1/runs", goal: 1.3, work: posting(spaces, uname.want, shell(uname.command))})
		for i, c := range contenders {
			contenders[i].work = func(ctx context.Context) error {
				return inParallel(ctx, jobs, calls, func(ctx context.Context, _ int) error { return c.work(ctx) })
			}
		}
		return r.compare(ctx, schedule{rounds: 7, callsPerTurn: 1, pause: time.Second}, contenders)
	})
}

func execProcess(ctx context.Context, r *rig) error {
	if r.bubblewrap == nil {
		return needsBubblewrap
	}
	r.printf("uname in a fresh space, as a whole process")
	// The rig names a backend, which would save the program its usual search for one.
	spacesExec := func(ctx context.Context, argv ...string) ([]byte, error) {
		return output(r.command(ctx, append([]string{"exec", "--backend=auto", "--"}, argv...)...))
	}
	contenders := contendersOf([]peer{{"bubblewrap", r.bubblewrap}, {"spaces exec", spacesExec}},
		printing(uname.want, uname.command))
	contenders[1].goal = 4
	return r.compare(ctx, schedule{rounds: 100, callsPerTurn: 1, pause: 100 * time.Millisecond}, contenders)
}
