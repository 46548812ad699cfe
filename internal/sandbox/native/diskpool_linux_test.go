package native_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox"
)

func TestAReusedDiskShowsNothingOfTheLastOneShotAndStaysWithItsTenant(t *testing.T) {
	backend, dir := openWithDir(t)
	if backend.Traits().Disk.Enforcement != sandbox.Hard {
		t.Skip("needs root, with loop devices")
	}
	// Each image stays open, so that its inode's number is not used again.
	images := func() (found []os.FileInfo) {
		must(t, filepath.WalkDir(string(dir), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == "disk.ext4" {
				file, err := os.Open(path)
				must(t, err)
				t.Cleanup(func() { must(t, file.Close()) })
				info, err := file.Stat()
				must(t, err)
				found = append(found, info)
			}
			return err
		}))
		return found
	}
	describe, litter := python(program(t, "describe_disk.py")), python(program(t, "litter_disk.py"))

	first := startFrom(t, backend, "first", ofTenant("one"))
	fresh, _ := run(t, first, describe)
	if littered, _ := run(t, first, litter); littered != (result{}) || fresh.code != 0 {
		t.Fatalf("got %+v and %+v", fresh, littered)
	}
	before, device := images(), output(t, first, "stat -c %d .")
	must(t, first.Stop(t.Context()))

	other := startFrom(t, backend, "other", ofTenant("other"))
	if output(t, other, "stat -c %d .") == device {
		t.Error("another tenant got the disk")
	}
	second := startFrom(t, backend, "second", ofTenant("one"))
	after := images()
	if len(before) != 1 || len(after) != 2 || !os.SameFile(before[0], after[0]) && !os.SameFile(before[0], after[1]) {
		t.Fatalf("the disk was not reused: there were %d, and are %d", len(before), len(after))
	}
	expect(t, second, "stat -c %d .", device)
	if reused, _ := run(t, second, describe); reused != fresh {
		t.Errorf("a reused disk has\n%s%s\nand a new one\n%s", reused.stdout, reused.stderr, fresh.stdout)
	}
}
