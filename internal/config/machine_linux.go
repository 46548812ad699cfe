package config

import (
	"os"
	"syscall"
)

func machineSize() (memoryMB, processes int) {
	var system syscall.Sysinfo_t
	_ = syscall.Sysinfo(&system)
	return int(uint64(system.Unit) * system.Totalram >> 20), min(kernelCount("pid_max"), kernelCount("threads-max"))
}

func kernelCount(name string) int {
	text, _ := os.ReadFile("/proc/sys/kernel/" + name)
	count, _ := ParseCount(string(text))
	return count
}
