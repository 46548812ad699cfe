// Package jobs is the guest's table of the processes that run on their own,
// with their terminals and their output. It knows nothing of connections, so
// it outlives them.
package jobs
