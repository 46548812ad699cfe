//go:build !linux

package config

// machineSize is unknown here, where spaces run on some other kernel.
func machineSize() (memoryMB, processes int) { return 0, 0 }
