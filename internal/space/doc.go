// Package space is the one path from every way in to a sandbox. It owns the
// life of spaces, runs their operations, and records what happened.
//
// A space is its record plus its files. Its sandbox starts on demand, so a
// space outlives both a guest and the server. A Service finds a Space, and the
// Space leads to its files, processes, kernels, ports and runs.
//
// To follow a command, read run.go, operation.go and shell.go in that order.
// state.go has a space's states, and the order of the locks.
//
// An error that is fit for the caller is a *protocol.Error. Any other, but for
// those of the caller's own context, readers and writers, is a fault of ours.
package space
