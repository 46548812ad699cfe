package sandbox

import (
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// MatchesImage reports whether an image's name matches one of the patterns. Each is *, a registry or path
// followed by /*, a repository followed by :*, or a whole name.
func MatchesImage(patterns []string, name string) bool {
	named, err := reference.ParseDockerRef(name)
	if err != nil {
		return false
	}
	// The short form of docker.io/10.0.0.1/app names another registry, and backends pull by that form.
	short, err := reference.ParseDockerRef(reference.FamiliarString(named))
	return err == nil && short.Name() == named.Name() &&
		slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, named) })
}

func matches(pattern string, named reference.Named) bool {
	repositories := []string{named.Name(), reference.FamiliarName(named)}
	if repository, ok := strings.CutSuffix(pattern, ":*"); ok {
		return slices.Contains(repositories, repository)
	}
	if parent, ok := strings.CutSuffix(pattern, "/*"); ok {
		return slices.ContainsFunc(repositories, func(repository string) bool {
			return strings.HasPrefix(repository, parent+"/")
		})
	}
	allowed, err := reference.ParseDockerRef(pattern)
	return pattern == "*" || err == nil && named.String() == allowed.String()
}

// IsOwnImage reports whether a name is one of this project's. Whatever a registry has under it is a stranger's.
func IsOwnImage(name string) bool {
	return MatchesImage([]string{"agent-spaces/*", "agent-spaces-guest:*"}, name)
}
