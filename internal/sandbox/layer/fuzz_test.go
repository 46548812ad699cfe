package layer

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/layer/layertest"
	"github.com/agent-spaces/spaces/internal/testkit/fuzztest"
)

// FuzzUnpack looks for new files outside the root. This looks at a neighbour that
// was there before, and at the tree itself. Its names climb no further than that target's.
func FuzzAStackLeavesItsNeighbourAloneAndRepeats(f *testing.F) {
	seeds := []string{
		"l -> ../out | l/kept=2, l/.wh.kept", "h => ../out/kept | h=2", "d/, d/l -> ../../out | d/l/, d/l/.wh..wh..opq",
	}
	for _, test := range stacks {
		seeds = append(seeds, test.layers)
	}
	slices.Sort(seeds)
	fuzztest.Run(f, 2, seeds, func(t *testing.T, layers []byte) {
		const climb = 4
		if bytes.Count(layers, []byte("..")) > climb || bytes.Contains(layers, []byte{0}) {
			return
		}
		var archives [][]byte
		for layer := range strings.SplitSeq(string(layers), " | ") {
			entries := layertest.Parse(strings.Split(layer, ", ")...)
			for i := range entries {
				e := &entries[i]
				e.Name, e.Linkname = "./"+e.Name, "./"+e.Linkname
				if strings.HasSuffix(e.Name, "/") {
					e.Typeflag, e.Content = tar.TypeDir, ""
				}
			}
			archives = append(archives, layertest.Archive(t, entries...))
		}
		var trees [2][]string
		for i := range trees {
			dir := filepath.Join(layertest.TempDir(t), strings.Repeat("in/", climb))
			out := filepath.Join(dir, "out")
			must(t, os.MkdirAll(out, 0o700))
			must(t, os.WriteFile(filepath.Join(out, "kept"), []byte("1"), 0o600))
			root, err := build(t, dir, Owner{}, archives...)
			if got := layertest.Describe(t, out); !slices.Equal(got, []string{"kept=1"}) {
				t.Fatalf("the neighbour holds %q", got)
			}
			kept, statErr := os.Lstat(filepath.Join(out, "kept"))
			must(t, statErr)
			if kept.Mode() != fs.FileMode(0o600) || kept.Sys().(*syscall.Stat_t).Nlink != 1 {
				t.Fatalf("the neighbour's file is %s, or has another name", kept.Mode())
			}
			if err != nil {
				return
			}
			trees[i] = layertest.Describe(t, root)
		}
		if !slices.Equal(trees[0], trees[1]) {
			t.Fatalf("the same layers gave %q and %q", trees[0], trees[1])
		}
	})
}
