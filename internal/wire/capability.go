package wire

const (
	// InstallModules makes a request's Modules all that is under ModuleDir, sockets aside.
	InstallModules Method = "install-modules"
	// CallTools is a guest's call to the host. Its data is, in turn, a socket's path with
	// a space and a program's line, and a line for that program. A line ends its frame.
	CallTools Method = "call-tools"
)

const (
	// ModuleDir is in memory, so no snapshot holds it, and a read-only workspace does not matter.
	ModuleDir = "/dev/shm/.capabilities"
	// SocketVariable holds, in a command's environment, a path in ModuleDir for the guest to listen at.
	SocketVariable = "AGENT_SPACES_CAPABILITY_SOCKET"
	// MaxToolCalls is the most that a guest has open at once. Others wait their turn.
	MaxToolCalls = 16
)

// ModuleLink returns the link by which Node and Bun find the modules from any
// directory, given whether the image has a directory /node_modules of its own.
//
// It takes a link because ESM ignores NODE_PATH. Only a space with grants has one, because npm takes it for a
// project's root.
func ModuleLink(imageHasOwn bool) (path, target string) {
	path = "/node_modules"
	if imageHasOwn {
		path += "/@capabilities"
	}
	return path, ModuleDir + path
}
