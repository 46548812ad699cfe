package sandbox

import "testing"

func TestAPatternMatchesOnlyTheRegistryThatItNames(t *testing.T) {
	for _, each := range []struct {
		pattern, name string
		want          bool
	}{
		{"docker.io/*", "team/app", true},
		{"docker.io/library/*", "python:3", true},
		{"python:*", "docker.io/library/python:3", true},
		{"registry.test/*", "registry.test/team/app", true},
		{"docker.io/*", "registry.test/app", false},
		{"docker.io/*", "docker.io/registry.test/app", false},
		{"docker.io/*", "index.docker.io/127.0.0.1/app", false},
		{"docker.io/*", "docker.io/localhost/app", false},
		{"registry.test/*", "docker.io/registry.test/app", false},
		{"registry.test/*", "registry.test:5000/app", false},
		{"registry.test/team/*", "registry.test/team2/app", false},
		{"docker.io/library/*", "team/app", false},
	} {
		if got := MatchesImage([]string{each.pattern}, each.name); got != each.want {
			t.Errorf("%+v: got %t", each, got)
		}
	}
}
