package space

import "github.com/agent-spaces/spaces/internal/sandbox"

// catalog returns the shared images that a caller may use. An engine or a
// cluster has others beside the operator's, and those are for admins alone.
func (s *Service) catalog(caller Caller) sandbox.Catalog {
	if !caller.Admin {
		return s.backend.Images().Provided(s.options.DefaultImage)
	}
	return s.backend.Images()
}
