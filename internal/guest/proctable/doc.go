// Package proctable is the guest's table of commands and processes, with their
// terminals and their output. It knows nothing of connections, so it outlives them.
package proctable
