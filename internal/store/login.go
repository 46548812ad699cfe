package store

import "github.com/agent-spaces/spaces/protocol"

// A Login says who a space's commands run as, and where they start. A snapshot passes it on to its spaces.
type Login struct {
	User protocol.User
	// Sudo is set for every User but agent, and may be for agent.
	Sudo bool
	// Home, unless empty, is User's home in place of the one that its account names.
	Home string
	// Workdir is absolute and clean.
	Workdir string
	// ImageEnv holds what a Dockerfile's ENV has laid over the environment of the OCI image.
	ImageEnv map[string]string
}
