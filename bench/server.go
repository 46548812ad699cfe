package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/client"
)

// adminKey is that of every server, so that replicas share it.
var adminKey = rand.Text()

// A server is a running `spaces serve`, with an admin's client.
type server struct {
	*client.Client
	url, dataDir string
	pid          int
}

// withServer runs a server for as long as use takes.
func (r *rig) withServer(ctx context.Context, use func(*client.Client) error, flags ...string) error {
	return r.withServerIn(ctx, flags, func(s server) error { return use(s.Client) })
}

// withServerIn tells use more of the server.
func (r *rig) withServerIn(ctx context.Context, flags []string, use func(server) error) error {
	// The log goes to a file, so that this process spends no time reading it.
	log, err := os.CreateTemp(r.dir, "serve-*.log")
	if err != nil {
		return err
	}
	defer log.Close()
	dataDir, err := os.MkdirTemp(r.dir, "server-")
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	process := r.command(ctx, append([]string{"serve", "--listen", "127.0.0.1:0", "--data-dir", dataDir}, flags...)...)
	process.Stderr, process.Env = log, append(process.Env, "AGENT_SPACES_API_KEY="+adminKey)
	if err := process.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = process.Wait() // ProcessState tells how it ended
		close(exited)
	}()

	s := server{dataDir: dataDir, pid: process.Process.Pid}
	s.url, err = awaitServer(dataDir, exited)
	if err == nil {
		s.Client, err = client.New(client.Options{BaseURL: s.url, APIKey: adminKey})
	}
	if err == nil {
		err = use(s)
	}
	stop()
	<-exited
	if !process.ProcessState.Success() {
		text, _ := os.ReadFile(log.Name())
		err = errors.Join(err,
			fmt.Errorf("the server ended with %s:\n%s", process.ProcessState, text[max(0, len(text)-2000):]))
	}
	return err
}

// awaitServer waits until the server has saved its address.
func awaitServer(dataDir string, exited <-chan struct{}) (url string, _ error) {
	for deadline := time.After(time.Minute); ; {
		if saved, err := os.ReadFile(filepath.Join(dataDir, "server.url")); err == nil {
			return strings.TrimSpace(string(saved)), nil
		}
		select {
		case <-time.After(10 * time.Millisecond):
		case <-exited:
			return "", errors.New("the server did not start")
		case <-deadline:
			return "", errors.New("the server did not start within a minute")
		}
	}
}

// metric returns one of the server's that has no labels.
func (s server) metric(ctx context.Context, name string) (float64, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.url+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("Authorization", "Bearer "+adminKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	return metricIn(string(text), name)
}

func metricIn(text, name string) (float64, error) {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("there is no metric %s", name)
}

func (s server) awaitMetric(ctx context.Context, name string, want float64) error {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		if got, err := s.metric(ctx, name); err != nil || got == want {
			return err
		}
	}
	return fmt.Errorf("%s did not come to %g", name, want)
}
