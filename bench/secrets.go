package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

//go:embed https.py
var httpsPython string

const (
	// secretHost is a name that httptest's certificate covers.
	secretHost  = "example.com"
	secretValue = "ghp_0123456789abcdefghijklmnopqrstuvwxyz"
	// goalAdded is the most that interception may add to a request, and
	// goalSpeedShare the least speed that it may leave.
	goalAdded, goalSpeedShare = time.Millisecond, 0.5
)

// secretsCost compares a space that holds a token in its environment with one that has it as a secret.
func secretsCost(ctx context.Context, r *rig) error {
	api := httptest.NewTLSServer(http.HandlerFunc(serveSized))
	defer api.Close()
	host := fmt.Sprint(secretHost, ":", api.Listener.Addr().(*net.TCPAddr).Port)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw})
	roots := filepath.Join(r.dir, "roots.pem")
	if err := os.WriteFile(roots, certificate, 0o600); err != nil {
		return err
	}
	forget, err := r.vouchFor(secretHost)
	if err != nil {
		return err
	}
	defer forget()
	trusting := *r
	trusting.env = append(slices.Clip(r.env), "SSL_CERT_FILE="+roots)

	plain := protocol.SpaceOptions{
		Env: map[string]string{"SERVER_CERTIFICATE": string(certificate), "TOKEN": secretValue},
	}
	plain.PolicyOverrides.Network.AllowedDomains = []string{host}
	granted := protocol.SpaceOptions{
		Env: map[string]string{"SERVER_CERTIFICATE": string(certificate)}, Secrets: map[string]string{"TOKEN": "token"},
	}
	return trusting.withServer(ctx, func(spaces *client.Client) error {
		_, err := spaces.PutSecret(ctx, "token", protocol.SecretOptions{Value: secretValue, Hosts: []string{host}})
		if err != nil {
			return err
		}
		without, withoutErr := spaces.CreateSpace(ctx, plain)
		with, withErr := spaces.CreateSpace(ctx, granted)
		if err := errors.Join(withoutErr, withErr); err != nil {
			return err
		}
		fetching := func(contentType string, size, count int) (contenders []contender) {
			fetch := protocol.Operation{Type: protocol.OpShell, Stdin: httpsPython, Argv: []string{
				"python3", "-", host, fmt.Sprintf("/?type=%s&size=%d", contentType, size), strconv.Itoa(count),
			}}
			return []contender{
				{name: "with no secret", work: printsIn(spaces, without.ID, fetch, fmt.Sprintln(size*count))},
				{name: "with a secret", work: printsIn(spaces, with.ID, fetch, fmt.Sprintln(size*count))},
			}
		}
		return errors.Join(r.compareRequests(ctx, fetching), r.compareDownloads(ctx, fetching),
			r.compareStarts(ctx, spaces, granted),
			spaces.DestroySpace(ctx, without.ID), spaces.DestroySpace(ctx, with.ID))
	})
}

// fetchers gives the contenders that each make count requests on one connection.
type fetchers func(contentType string, size, count int) []contender

func (r *rig) compareRequests(ctx context.Context, fetching fetchers) error {
	count := 2000
	if r.quick {
		count = 10
	}
	samples, err := r.sample(ctx, schedule{rounds: 7, callsPerTurn: 1}, fetching("application/json", 1000, count))
	if err != nil {
		return err
	}
	without, with := percentile(samples[0], 50)/float64(count), percentile(samples[1], 50)/float64(count)
	fmt.Fprintf(r.out,
		"a request for 1 kB of JSON on a kept connection: %.2f ms with no secret, %.2f ms with one; %s\n",
		without, with, formatGoal(with-without < goalAdded.Seconds()*1000, fmt.Sprint("under ", goalAdded, " more")))
	return nil
}

func (r *rig) compareDownloads(ctx context.Context, fetching fetchers) error {
	megabytes := 500
	if r.quick {
		megabytes = 2
	}
	for _, contentType := range []string{"application/octet-stream", "text/plain"} {
		fmt.Fprintf(r.out, "a download of %d MB of %s\n", megabytes, contentType)
		contenders := fetching(contentType, megabytes*megabyte, 1)
		contenders[1].goal = 1 / goalSpeedShare
		if err := r.compare(ctx, schedule{rounds: 5, callsPerTurn: 1}, contenders); err != nil {
			return err
		}
	}
	return nil
}

// compareStarts shows what a server's secrets cost the spaces that have none, and those that have one.
func (r *rig) compareStarts(ctx context.Context, spaces *client.Client, granted protocol.SpaceOptions) error {
	oneShot := func(on *client.Client, options protocol.SpaceOptions) func(context.Context) error {
		return func(ctx context.Context) error {
			message := protocol.Message{Operations: []protocol.Operation{shell("true")}}
			run, err := on.RunOnce(ctx, protocol.OneShot{Message: message, Space: &options})
			if err != nil {
				return err
			}
			return checkPrinted(run, 1, "")
		}
	}
	fmt.Fprintln(r.out, "a one-shot")
	return r.withServer(ctx, func(empty *client.Client) error {
		return r.compare(ctx, schedule{rounds: 100, callsPerTurn: 1, pause: 30 * time.Millisecond}, []contender{
			{name: "a server with no secret", work: oneShot(empty, protocol.SpaceOptions{})},
			{name: "beside a space with one", work: oneShot(spaces, protocol.SpaceOptions{}), goal: 1.05},
			{name: "with a secret", work: oneShot(spaces, granted)},
		})
	})
}

// serveSized answers a request that has the token with as many bytes as it asks for, of the type that it asks for.
func serveSized(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != secretValue {
		http.Error(w, "the token is wrong", http.StatusUnauthorized)
		return
	}
	size, _ := strconv.Atoi(r.FormValue("size"))
	w.Header().Set("Content-Type", r.FormValue("type"))
	w.Header().Set("Content-Length", r.FormValue("size"))
	// Real text, in which the first letters of the token are as common as usual.
	block := bytes.Repeat([]byte(httpsPython), min(size, megabyte)/len(httpsPython)+1)
	for ; size > 0; size -= len(block) {
		if _, err := w.Write(block[:min(size, len(block))]); err != nil {
			return
		}
	}
}
