package config

import (
	"os"
	"strings"
	"testing"
)

func TestAVolumeThatASpaceCouldSwapForALinkIsRefused(t *testing.T) {
	isolate(t)
	write(t, "outer/inner/file", "")
	write(t, "apart/file", "")
	for link, target := range map[string]string{
		"alias": "outer", "into": "outer/inner", "outer/out": "../apart", "via": "outer/out", "loop": "loop",
	} {
		if err := os.Symlink(target, link); err != nil {
			t.Fatal(err)
		}
	}
	for _, c := range []struct {
		a, b    string
		refused bool
	}{
		{"outer", "outer/inner", true},
		{"outer", "outer/inner/file, readOnly: true", true},
		{"outer", "outer/absent", true},
		{"absent", "absent/too", true},
		{"alias", "outer/inner", true},
		{"outer", "into", true},
		{"outer", "outer/out", true},
		{"outer", "via", true},
		{"outer, readOnly: true", "outer/inner", false},
		{"outer", "outer, readOnly: true", false},
		{"outer", "alias", false},
		{"outer", "outermost", false},
		{"outer", "loop", false},
	} {
		write(t, "c.yaml", "volumes:\n  a: {path: "+c.a+"}\n  b: {path: "+c.b+"}")
		_, err := load("--config", "c.yaml")
		refused := err != nil && strings.Contains(err.Error(), "c.yaml:3: volumes.b.path")
		if refused != c.refused || !refused && err != nil {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
