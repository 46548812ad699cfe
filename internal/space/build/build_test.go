package build

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"testing"

	"github.com/agent-spaces/spaces/internal/sandbox/layer/layertest"
	"github.com/agent-spaces/spaces/protocol"
)

// These tests need no space. What does is in sandboxtest.

func wantError(t *testing.T, err error, code protocol.Code, says ...string) {
	t.Helper()
	for _, phrase := range says {
		if protocol.CodeOf(err) != code || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %s %v, want %s that says %q", protocol.CodeOf(err), err, code, phrase)
		}
	}
}

func TestWhatCannotBeBuiltIsNamedBeforeAnyStep(t *testing.T) {
	const invalid, unsupported = protocol.CodeValidation, protocol.CodeNotSupported
	for last, want := range map[string]struct {
		code protocol.Code
		says string
	}{
		"ONBUILD RUN true":                    {unsupported, "ONBUILD is not supported; put"},
		"RUN --mount=type=secret,id=a true":   {unsupported, "type=secret is not supported; COPY"},
		"RUN --mount=target=/src true":        {unsupported, "type=bind"},
		"RUN --network=host true":             {unsupported, "--network"},
		"RUN --security=insecure true":        {unsupported, "--security"},
		"ADD https://example.com/a.git#v1 /a": {unsupported, "git clone"},
		"COPY --parents a/b /c":               {unsupported, "--parents"},
		"COPY --exclude=a . /c":               {unsupported, ".dockerignore"},
		"COPY --from=$A a b":                  {unsupported, "variable"},
		"FROM scratch":                        {unsupported, "busybox"},
		"FROM --platform=linux/s390x debian":  {unsupported, "s390x"},
		"FROM $UNSET":                         {invalid, "ARG"},
		"COPY --from=first a b":               {invalid, "no stage before"},
		"COPY --from=7 a b":                   {invalid, "no stage before"},
		"RNU true":                            {invalid, "unknown instruction: RNU"},
		"COPY a":                              {invalid, "two arguments"},
		"RUN <<EOF\nunended":                  {invalid, "heredoc"},
	} {
		// With no Images or InSpace, a step would panic.
		_, err := Run(t.Context(), Options{
			BuildOptions: protocol.BuildOptions{Dockerfile: "FROM debian AS first\nRUN true \\\n  && true\n" + last},
			Context:      &Context{},
		})
		wantError(t, err, want.code, "line 4", want.says)
	}
	for text, says := range map[string]string{
		"": "no file", "# nothing": "no instructions", "ARG A": "no FROM", "RUN true": "line 1", "F\x00R\x00": "UTF-8",
	} {
		_, err := Run(t.Context(), Options{BuildOptions: protocol.BuildOptions{Dockerfile: text}, Context: &Context{}})
		wantError(t, err, invalid, says)
	}
}

func TestOnlyTheStagesThatTheTargetNeedsAreChecked(t *testing.T) {
	file, err := parse("FROM a AS one\nFROM scratch AS two\nFROM one AS three\nFROM b\nCOPY --from=two a b", nil)
	layertest.Must(t, err)
	if target, err := file.checkTarget("THREE"); target != 2 || err != nil {
		t.Errorf("got %d, %v", target, err)
	}
	_, err = file.checkTarget("")
	wantError(t, err, protocol.CodeNotSupported, "line 2")
	_, err = file.checkTarget("four")
	wantError(t, err, protocol.CodeValidation, `no stage "four"`)
}

func TestVariablesCannotGrowWithoutBound(t *testing.T) {
	_, err := parse("ARG A=x\n"+strings.Repeat("ARG A=$A$A\n", 64)+"FROM a", nil)
	wantError(t, err, protocol.CodeTooLarge, "1 MiB")
	_, err = parse("ARG A=xx\nARG A=${A//x/$A}\nFROM a", nil)
	wantError(t, err, protocol.CodeNotSupported, "line 2")
	file, err := parse("ARG V=1.2.3\nARG U=${U:-http://a}\nFROM a:${V//./_}", nil)
	if err != nil || file.stages[0].BaseName != "a:1_2_3" {
		t.Errorf("got %+v, %v", file, err)
	}
}

func TestTheWorkOutsideSpacesIsBounded(t *testing.T) {
	large := "ARG A=a\nARG P=*a\n" + strings.Repeat("ARG A=$A$A P=$P$P\n", 13)
	for _, word := range []string{"${A##${P}b}", "${A%%b$P}", "${A/${P}b/c}", "${U:-${A#${P}b}}"} {
		_, err := parse(large+"ARG B="+word+"\nFROM a", nil)
		wantError(t, err, protocol.CodeTooLarge, "line 16", "16 KiB")
	}
	_, err := parse(large+"ARG B=${U:-/a#b}/${A}/$P\nFROM a", nil)
	layertest.Must(t, err)
	_, err = parse("FROM a\n"+strings.Repeat("WORKDIR .\n", maxInstructions), nil)
	wantError(t, err, protocol.CodeTooLarge, "2000 instructions")

	chain := "FROM a AS s0\n"
	for i := range 200 {
		chain += fmt.Sprintf("FROM s%d AS s%d\n", i, i+1)
	}
	file, err := parse(chain, nil)
	layertest.Must(t, err)
	_, err = file.checkTarget("")
	wantError(t, err, protocol.CodeTooLarge, "128 FROM")

	c, err := readContext(t, layertest.Tar(t, "a -> .", "b -> ."))
	layertest.Must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := glob(ctx, c, "*/*/none*"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled search gave %v", err)
	}
}

func readContext(t *testing.T, archive []byte) (*Context, error) {
	c, err := ReadContext(t.Context(), bytes.NewReader(archive), "ci/Dockerfile", t.TempDir(), 1<<20)
	if err == nil {
		t.Cleanup(c.Close)
	}
	return c, err
}

// read returns the files and links that a COPY of a pattern would get.
func read(t *testing.T, c *Context, pattern string) (string, error) {
	var found []string
	matches, err := glob(t.Context(), c, pattern)
	for _, m := range matches {
		layertest.Must(t, c.walk(t.Context(), m.name, func(header *tar.Header, content io.Reader) error {
			text, err := io.ReadAll(content)
			if header.Typeflag != tar.TypeDir {
				found = append(found, path.Join(m.name, header.Name)[1:]+"="+string(text)+header.Linkname)
			}
			return err
		}))
	}
	return strings.Join(found, " "), err
}

func TestACopyCannotReadOutsideItsContext(t *testing.T) {
	c, err := readContext(t, layertest.Tar(t,
		"a=1", "d/b=2", "d/up -> ../../../a", "d/top -> /d", "host -> /etc/passwd", "out -> ..", "loop -> loop", "same => a"))
	layertest.Must(t, err)
	for pattern, want := range map[string]string{
		"/a": "a=1", "d/up": "d/up=1", "d/top/b": "d/top/b=2", "out/a": "out/a=1", "same": "same=1", "?": "a=1 " +
			"d/b=2 d/top=/d d/up=../../../a", "*/b": "d/b=2", "none*": "",
	} {
		if got, err := read(t, c, pattern); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", pattern, got, err, want)
		}
	}
	for _, pattern := range []string{"host", "/etc/passwd", "out/etc/passwd", "loop", "a/b"} {
		_, err := read(t, c, pattern)
		wantError(t, err, protocol.CodeFileNotFound, pattern, "not in the context")
	}
	for _, pattern := range []string{"..", "../a", "d/../../a"} {
		_, err := read(t, c, pattern)
		wantError(t, err, protocol.CodeValidation, "outside the context")
	}
}

func TestIgnoredFilesAreNotInTheContext(t *testing.T) {
	files := []string{"ci/Dockerfile=FROM a", "a.log=", "d/b.log=", "cache/keep=", "cache/drop=", "z="}
	for ignore, want := range map[string]string{
		".dockerignore=# logs\n*.log\n/cache/\n!cache/keep\nci\n.*": "cache/keep= d/b.log= z=",
		".dockerignore=\ufeff*\r\n!z\r\n":                           "z=",
		"ci/Dockerfile.dockerignore=**/*.log\nc*":                   "z=",
	} {
		var packed bytes.Buffer
		compressed := gzip.NewWriter(&packed)
		_, err := compressed.Write(layertest.Tar(t, append(files, ignore)...))
		layertest.Must(t, errors.Join(err, compressed.Close()))
		c, err := readContext(t, packed.Bytes())
		layertest.Must(t, err)
		if got, _ := read(t, c, "."); got != want {
			t.Errorf("%q: got %q, want %q", ignore, got, want)
		}
		if text, err := c.dockerfile(protocol.BuildOptions{}); text != "FROM a" {
			t.Errorf("%q: got the Dockerfile %q, %v", ignore, text, err)
		}
	}
}

func TestASmallContextCannotStandForEndlessBytes(t *testing.T) {
	c, err := readContext(t, layertest.Tar(t, "a="+strings.Repeat("x", 400<<10), "b => a", "c -> a"))
	layertest.Must(t, err)
	_, err = hashSources(t.Context(), c, []string{"a", "b"})
	layertest.Must(t, err)
	_, err = hashSources(t.Context(), c, []string{"*"})
	wantError(t, err, protocol.CodeTooLarge, "disk limit")

	// A long name has a header of its own, and a reader goes on until it meets a file's.
	var long, packed bytes.Buffer
	layertest.Must(t, tar.NewWriter(&long).WriteHeader(&tar.Header{Name: strings.Repeat("n", 1e6), Format: tar.FormatGNU}))
	compressed := gzip.NewWriter(&packed)
	_, err = compressed.Write(long.Bytes()[:long.Len()-512])
	layertest.Must(t, errors.Join(err, compressed.Close()))
	_, err = readContext(t, bytes.Repeat(packed.Bytes(), 600))
	wantError(t, err, protocol.CodeTooLarge, "unpacks to more")
}

func TestABadContextIsRefused(t *testing.T) {
	for says, archive := range map[string][]byte{
		"leads outside":     layertest.Tar(t, "../a=1"),
		"below a file":      layertest.Tar(t, "l -> /etc", "l/passwd=1"),
		"hard link":         layertest.Tar(t, "l => /etc/passwd"),
		"bad pattern":       layertest.Tar(t, ".dockerignore=[a"),
		"cut off":           layertest.Tar(t, "a="+strings.Repeat("x", 2000))[:1000],
		"not a tar archive": bytes.Repeat([]byte("text"), 500),
	} {
		_, err := readContext(t, archive)
		wantError(t, err, protocol.CodeValidation, says)
	}
	_, err := readContext(t, layertest.Tar(t, "a=1", "b="+strings.Repeat("x", 1<<20)))
	wantError(t, err, protocol.CodeTooLarge, ".dockerignore")
}
