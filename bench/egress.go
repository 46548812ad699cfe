package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed download.py
var downloadPython string

const (
	downloadHost = "download.test"
	megabyte     = 1_000_000
	// A download meets its goal with either of these.
	goalShare, goalSpeed = 0.5, 500
)

// egressDownload reads from a server on loopback, with and without a space in between.
func egressDownload(ctx context.Context, r *rig) error {
	megabytes := 1000
	if r.quick {
		megabytes = 10
	}
	fmt.Fprintf(r.out, "a download of %d MB from loopback\n", megabytes)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go serveZeros(listener, megabytes)
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)

	forget, err := r.vouchFor(downloadHost)
	if err != nil {
		return err
	}
	defer forget()

	want := fmt.Sprintln(megabytes * megabyte)
	bare := r.peers[:1] // the others have no network
	contenders := contendersOf(bare,
		printing(want, r.python.Executable, "-c", downloadPython, "direct", "127.0.0.1", port))
	return r.withServer(ctx, func(spaces *client.Client) error {
		var options protocol.SpaceOptions
		options.PolicyOverrides.Network.AllowedDomains = []string{downloadHost + ":" + port}
		space, err := spaces.CreateSpace(ctx, options)
		if err != nil {
			return err
		}
		for _, way := range []string{"direct", "proxy"} {
			download := protocol.Operation{
				Type: protocol.OpShell, Command: fmt.Sprint("python3 - ", way, " ", downloadHost, " ", port),
				Stdin: downloadPython,
			}
			contenders = append(contenders,
				contender{name: "in a space, " + way, work: printsIn(spaces, space.ID, download, want)})
		}
		samples, err := r.sample(ctx, schedule{rounds: 5, callsPerTurn: 1}, contenders)
		if err == nil {
			err = reportSpeeds(r.out, megabytes, contenders, samples)
		}
		return errors.Join(err, spaces.DestroySpace(ctx, space.ID))
	})
}

// vouchFor makes a name lead to loopback, for the servers that start before forget is called.
func (r *rig) vouchFor(name string) (forget func(), err error) {
	config := filepath.Join(r.dir, "agent-spaces", "config.yaml")
	settings := "network: {hosts: {" + name + ": 127.0.0.1}}\n"
	err = errors.Join(os.MkdirAll(filepath.Dir(config), 0o700), os.WriteFile(config, []byte(settings), 0o600))
	return func() { _ = os.Remove(config) }, err
}

// printsIn returns the work of running one operation in a space, which must print want.
func printsIn(spaces *client.Client, id string, operation protocol.Operation, want string) func(context.Context) error {
	return func(ctx context.Context) error {
		run, err := spaces.Run(ctx, id, protocol.Message{Operations: []protocol.Operation{operation}})
		if err != nil {
			return err
		}
		return checkPrinted(run, 1, want)
	}
}

func serveZeros(listener net.Listener, megabytes int) {
	zeros := make([]byte, megabyte)
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		for sent := 0; sent < megabytes && err == nil; sent++ {
			_, err = conn.Write(zeros)
		}
		_ = conn.Close() // the client checks the size
	}
}

func reportSpeeds(out io.Writer, megabytes int, contenders []contender, samples [][]time.Duration) error {
	speedOf := func(i int) float64 { return float64(megabytes) * 1000 / percentile(samples[i], 50) }
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintf(table, "\tsamples\tmedian\tshare of %s\tgoal\n", contenders[0].name)
	for i, c := range contenders {
		share, goal := speedOf(i)/speedOf(0), "-"
		if i > 0 {
			outcome := "MISSED"
			if share >= goalShare || speedOf(i) > goalSpeed {
				outcome = "met"
			}
			goal = fmt.Sprintf("%gx, or over %d MB/s: %s", goalShare, goalSpeed, outcome)
		}
		fmt.Fprintf(table, "%s\t%d\t%.0f MB/s\t%.2fx\t%s\n", c.name, len(samples[i]), speedOf(i), share, goal)
	}
	return table.Flush()
}
