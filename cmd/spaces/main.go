// Command spaces runs the code that AI agents write, in isolated spaces.
package main

import (
	"io"
	"log"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/agent-spaces/spaces/internal/cli"
)

func main() {
	delayFirstGC()
	// Only libraries use this logger. net/http quotes a server's stray bytes there, which may echo a secret.
	log.SetOutput(io.Discard)
	os.Exit(cli.Main(os.Args[1:]))
}

// delayFirstGC moves the first garbage collection from a heap of 4 MB to one of 16 MB. Package
// init takes over half of the 4 MB, so even the shortest command would collect just before it exits.
func delayFirstGC() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(400)
	// The first collection finds this object unreachable.
	runtime.AddCleanup(new(*byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
