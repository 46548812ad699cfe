package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/client"
	"github.com/agent-spaces/spaces/protocol"
)

// mebibytesIn adds up fields of a file such as /proc/meminfo.
func mebibytesIn(path string, fields ...string) (total float64, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	for _, field := range fields {
		_, rest, _ := strings.Cut("\n"+string(text), "\n"+field+":")
		number, _, _ := strings.Cut(rest, "kB")
		kib, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
		if err != nil {
			return 0, fmt.Errorf("%s has no %s", path, field)
		}
		total += kib / 1024
	}
	return total, nil
}

// spareMemory returns the machine's free memory, alone and with its cache of files.
func spareMemory() (free, withCache float64, err error) {
	free, err = mebibytesIn("/proc/meminfo", "MemFree")
	if err == nil {
		withCache, err = mebibytesIn("/proc/meminfo", "MemFree", "Active(file)", "Inactive(file)")
	}
	return free, withCache, err
}

// density counts all that the machine gives up, so the server's and the kernel's share too.
func density(ctx context.Context, r *rig) error {
	count := 1000
	if r.quick {
		count = 10
	}
	return r.withServer(ctx, func(spaces *client.Client) error {
		freeBefore, spareBefore, err := spareMemory()
		if err != nil {
			return err
		}
		ids, began := make([]string, count), time.Now()
		err = inParallel(ctx, 2, count, func(ctx context.Context, i int) error {
			made, err := spaces.CreateSpace(ctx, protocol.SpaceOptions{})
			ids[i] = made.ID
			if err != nil {
				return err
			}
			return probe{command: fmt.Sprintf("echo %d >mine", i)}.in(ctx, spaces, made.ID)
		})
		if err != nil {
			return err
		}
		making := time.Since(began)
		times := make([]time.Duration, count)
		for i, id := range ids {
			began := time.Now()
			if err := (probe{"cat mine", fmt.Sprintln(i)}).in(ctx, spaces, id); err != nil {
				return err
			}
			times[i] = time.Since(began)
		}
		free, spare, err := spareMemory()
		for asleep, unlisted := range spaces.ListSpaces(ctx, client.SpaceFilter{Status: protocol.SpacePaused}) {
			return errors.Join(fmt.Errorf("space %s is not live", asleep.ID), unlisted)
		}
		each := (spareBefore - spare) / float64(count)
		r.printf(
			"%d live spaces, made in %.1f s; each answered with its own file, in %.1f ms (median) and %.1f ms (p99)",
			count, making.Seconds(), percentile(times, 50), percentile(times, 99))
		r.printf("%.2f MiB each, or %.2f MiB with the cache of files; %s", each,
			(freeBefore-free)/float64(count), formatGoal(each < 2.5, "under 2.5 MiB"))
		return errors.Join(err,
			inParallel(ctx, 8, count, func(ctx context.Context, i int) error {
				return spaces.DestroySpace(ctx, ids[i])
			}))
	})
}

func largeTransfer(ctx context.Context, r *rig) error {
	size := int64(1 << 30)
	if r.quick {
		size = 8 << 20
	}
	return r.withServerIn(ctx, nil, func(s server) error {
		return withSpace(ctx, s.Client, func(id string) error {
			status := fmt.Sprintf("/proc/%d/status", s.pid)
			before, err := mebibytesIn(status, "VmRSS")
			if err != nil {
				return err
			}
			sent, received, began := sha256.New(), sha256.New(), time.Now()
			err = s.WriteFile(ctx, id, "large", io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), size), sent))
			if err != nil {
				return err
			}
			up := time.Since(began)
			file, err := s.ReadFile(ctx, id, "large")
			if err != nil {
				return err
			}
			defer file.Close()
			if _, err := io.Copy(received, file); err != nil {
				return err
			}
			if string(sent.Sum(nil)) != string(received.Sum(nil)) {
				return errors.New("the file came back changed")
			}
			peak, err := mebibytesIn(status, "VmHWM")
			r.printf("%d MiB up in %.1f s and down in %.1f s, with the same SHA-256",
				size>>20, up.Seconds(), (time.Since(began) - up).Seconds())
			r.printf("the server's memory peaked %.1f MiB above where it began; %s",
				peak-before, formatGoal(peak-before < 64, "under 64 MiB"))
			return err
		})
	})
}
