// Package stress holds the suites that put a real server process under load and
// through faults. Each runs a short form unless given -long; docs/reliability.md describes them.
package stress
