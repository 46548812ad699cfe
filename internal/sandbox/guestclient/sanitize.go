package guestclient

import (
	"cmp"
	"math"
	"time"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A guest may be hostile. These functions clamp its values to what JSON and an exit status can carry.

// maxOffset is the greatest integer that every reader of JSON takes exactly.
const maxOffset = 1 << 53

func truncate(text string, limit int) string { return text[:min(len(text), limit)] }

func sanitizeTime(at time.Time) time.Time {
	const century = 100 * 365 * 24 * time.Hour
	if time.Since(at).Abs() > century {
		return time.Unix(0, 0)
	}
	return at
}

func sanitizeExit(exit wire.Exit) wire.Exit {
	exit.Duration = max(0, exit.Duration)
	if exit.Code < 0 || exit.Code > 255 {
		exit.Code = 255
	}
	return exit
}

func sanitizeProcess(info wire.ProcessInfo) wire.ProcessInfo {
	info.ID, info.Label = truncate(info.ID, wire.MaxLabel), truncate(info.Label, wire.MaxLabel)
	info.Started, info.Printed = sanitizeTime(info.Started), max(0, min(info.Printed, maxOffset))
	info.Pid, info.PrintedStderr = max(0, min(info.Pid, math.MaxInt32)), max(0, min(info.PrintedStderr, maxOffset))
	if info.Exit != nil {
		info.Exit = new(sanitizeExit(*info.Exit))
	}
	return info
}

func sanitizeFailure(failure wire.Error) *wire.Error {
	const longest = 8 << 10
	failure.Message = cmp.Or(truncate(failure.Message, longest), "the sandbox refused, and gave no reason")
	return &failure
}
