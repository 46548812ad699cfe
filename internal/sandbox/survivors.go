package sandbox

import "context"

// Survivors is what a Backend adds if its kept sandboxes can outlive the process that started them.
type Survivors interface {
	// Running lists the kept ids whose sandbox still runs. Start connects to such a one.
	Running(ctx context.Context) ([]string, error)
}

// A Survivor is a Sandbox of such a backend.
type Survivor interface {
	// HangUp lets go of a kept sandbox and leaves its processes running. Stop does nothing after it.
	HangUp(ctx context.Context) error
}
