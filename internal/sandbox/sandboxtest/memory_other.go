//go:build !linux

package sandboxtest

// readMemory has no use here, where there is no native backend.
func readMemory(subject) (guest, workload []byte) { return nil, nil }
