package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// instantProvider answers every chat completion at once, with the same program.
func instantProvider(program string) *httptest.Server {
	content, _ := json.Marshal("```python\n" + program + "\n```")
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w,
			`data: {"choices":[{"delta":{"content":%s},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n", content)
	}))
}

// solveAttempt times whole tasks of one attempt, in native spaces.
func solveAttempt(ctx context.Context, r *rig) error {
	const (
		task    = "Calculate the first 10 prime numbers"
		program = "print([n for n in range(2, 30) if all(n % d for d in range(2, n))])"
		want    = "[2, 3, 5, 7, 11, 13, 17, 19, 23, 29]\n"
	)
	check := func(stdout string, err error) error {
		if err == nil && stdout != want {
			err = fmt.Errorf("printed %q, want %q", stdout, want)
		}
		return err
	}
	provider := instantProvider(program)
	defer provider.Close()
	r.env = []string{
		"LLM_PROVIDER=openai", "OPENAI_API_KEY=none", "OPENAI_BASE_URL=" + provider.URL, "OPENAI_MODEL=instant",
	}
	defer func() { r.env = nil }()

	return r.withDockerImage(ctx, func(image string) error {
		return r.withServer(ctx, func(spaces *client.Client) error {
			r.printf("one attempt, with a provider that answers at once")
			return r.compare(ctx, schedule{rounds: 20, callsPerTurn: 1, pause: 300 * time.Millisecond}, []contender{
				{name: "docker run --rm", work: func(ctx context.Context) error {
					return check(r.docker(ctx, "run", "--rm", "--network=none",
						"--memory=512m", "--cpus=0.5", image, "python3", "-c", program))
				}},
				{name: "POST /v1/tasks", goal: 0.25, work: func(ctx context.Context) error {
					done, err := spaces.CreateTask(ctx, protocol.TaskOptions{Task: task})
					if err == nil {
						done, err = spaces.FollowTask(ctx, done.ID, nil)
					}
					if err == nil && !done.Succeeded() {
						err = errors.New(done.Error)
					}
					return check(done.Stdout, err)
				}},
				{name: "spaces solve", goal: 0.25, work: func(ctx context.Context) error {
					stdout, err := output(r.command(ctx, "solve", task))
					return check(string(stdout), err)
				}},
			})
		})
	})
}
