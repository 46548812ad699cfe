package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
)

//go:embed sandlock_peer.py
var sandlockPeer string

// A sandlock holds the idle workers that call Sandlock, whose package is a Python
// library. They stay running, so that no sample includes their own start.
type sandlock chan *sandlockWorker

// A sandlockWorker is a running sandlock_peer.py.
type sandlockWorker struct {
	process *exec.Cmd
	stdin   io.WriteCloser
	answers *json.Decoder
	stderr  bytes.Buffer
}

// startSandlock fails unless a sandbox works on this machine.
func startSandlock(ctx context.Context, p python) (sandlock, error) {
	installed := os.Getenv("SPACES_TEST_SANDLOCK")
	if installed == "" {
		return nil, errors.New("it needs its package's directory in SPACES_TEST_SANDLOCK, which make bench provides")
	}
	s := make(sandlock, jobs)
	for range jobs {
		worker, err := startSandlockWorker(
			p.command(ctx, p.Executable, append([]string{"-c", sandlockPeer, installed}, p.systemPaths()...)...))
		if err != nil {
			return nil, errors.Join(err, s.close())
		}
		s <- worker
	}
	if err := printing(uname.want, uname.command)(ctx, s.launch); err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func startSandlockWorker(process *exec.Cmd) (w *sandlockWorker, err error) {
	w = &sandlockWorker{process: process}
	process.Stderr, process.Cancel = &w.stderr, nil // it ends when its input closes
	if w.stdin, err = process.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	w.answers = json.NewDecoder(stdout)
	return w, process.Start()
}

func (s sandlock) launch(_ context.Context, argv ...string) ([]byte, error) {
	worker := <-s
	defer func() { s <- worker }()
	if err := json.NewEncoder(worker.stdin).Encode(argv); err != nil {
		return nil, fmt.Errorf("write to sandlock_peer.py: %w", err)
	}
	var answer struct{ Stdout, Failure string }
	if err := worker.answers.Decode(&answer); err != nil {
		return nil, fmt.Errorf("read from sandlock_peer.py: %w", err)
	}
	if answer.Failure != "" {
		return nil, fmt.Errorf("%v: %s", argv, answer.Failure)
	}
	return []byte(answer.Stdout), nil
}

// close ends the workers, which must all be idle.
func (s sandlock) close() (err error) {
	for range len(s) {
		worker := <-s
		if failed := errors.Join(worker.stdin.Close(), worker.process.Wait()); failed != nil {
			err = fmt.Errorf("sandlock_peer.py: %w\n%s", failed, &worker.stderr)
		}
	}
	return err
}
