//go:build !linux

package capability

import "syscall"

// serverAttributes keep Ctrl-C from an MCP server. If this process is killed, the server's input ends.
func serverAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
