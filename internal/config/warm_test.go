package config

import (
	"slices"
	"strings"
	"testing"
)

func TestWarmStartsAreOnUnlessTurnedOffAndPreloadTakesModules(t *testing.T) {
	isolate(t)
	if got, err := load(); err != nil || !got.WarmStart || len(got.Preload) != 0 {
		t.Errorf("by default: got %v, %q, %v", got.WarmStart, got.Preload, err)
	}
	write(t, "c.yaml", "warmStart: false\npreload: [pandas, matplotlib.pyplot]")
	for _, args := range [][]string{
		{"--warm-start=false", "--preload", "pandas, matplotlib.pyplot"}, {"--config", "c.yaml"},
	} {
		got, err := load(args...)
		if err != nil || got.WarmStart || !slices.Equal(got.Preload, []string{"pandas", "matplotlib.pyplot"}) {
			t.Errorf("%q: got %v, %q, %v", args, got.WarmStart, got.Preload, err)
		}
	}
	_, err := load("--preload", "numpy,scikit-learn")
	if err == nil || !strings.Contains(err.Error(), `"scikit-learn" is no name of a Python module`) {
		t.Errorf("got %v", err)
	}
}
