package capability

import "syscall"

// serverAttributes keep Ctrl-C from an MCP server, and end it if this process is killed.
func serverAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
