package tool

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/internal/policy/quota"
	"github.com/agent-spaces/spaces/internal/space"
)

const (
	// noteBytes is set aside for the notes that follow a text.
	noteBytes = 200
	// maxCountedBytes is how far a file is read beyond what is shown, to count its lines.
	maxCountedBytes = 16 << 20
	// maxFileBytes bounds a file that is held whole: an image, or one for the user.
	maxFileBytes = 32 << 20
)

var imageExtensions = []string{".png", ".jpg", ".jpeg", ".gif", ".webp"}

func readFile(ctx context.Context, runner Runner, call Call, _ space.Observer) Result {
	if call.EndLine != 0 && call.EndLine < call.StartLine {
		return failure(ctx, errors.New("end_line must not be less than start_line"))
	}
	file, err := runner.Space.OpenFile(ctx, call.Path)
	if err != nil {
		return failure(ctx, err)
	}
	defer file.Close()
	content := bufio.NewReaderSize(file, 64<<10)
	start, err := content.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return failure(ctx, err)
	}
	_, isImage := sniffImage(start)
	switch {
	case isImage:
		return runner.readImage(ctx, call.Path, content)
	case slices.Contains(imageExtensions, strings.ToLower(path.Ext(call.Path))):
		return failure(ctx,
			fmt.Errorf("%s is not the image that its name suggests; read it with execute_python", call.Path))
	case len(start) == 0:
		return Result{Text: "[the file is empty]"}
	}
	text, err := readLines(content, call, max(utf8.UTFMax, runner.MaxText-noteBytes))
	if err != nil {
		return failure(ctx, err)
	}
	return Result{Text: text}
}

func (r Runner) readImage(ctx context.Context, name string, content io.Reader) Result {
	data, err := readWhole(ctx, name, content)
	if err != nil {
		return failure(ctx, err)
	}
	found, _ := sniffImage(data)
	result := r.withImages(ctx, Result{Text: "[an image]"}, found)
	result.Failed = len(result.Images) == 0
	return result
}

// readWhole counts what it reads against the memory that the request may take.
func readWhole(ctx context.Context, name string, content io.Reader) ([]byte, error) {
	data := bytes.NewBuffer([]byte{}) // nil would be no blob at all in MCP's JSON
	for data.Len() <= maxFileBytes {
		n, err := io.CopyN(data, content, 1<<20)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, err
		}
		if err := quota.ReservationFrom(ctx).Reserve(ctx, 2*n); err != nil { // the buffer doubles
			return nil, err
		}
		if errors.Is(err, io.EOF) && data.Len() <= maxFileBytes {
			return data.Bytes(), nil
		}
	}
	return nil, fmt.Errorf("%s is over the limit of %d MiB; make a smaller copy, or split it", name, maxFileBytes>>20)
}

// readLines returns up to limit bytes of the lines that a call asks for, and unless that is the whole file, a note
// on how to read on. It holds no more of the file than that.
func readLines(content *bufio.Reader, call Call, limit int) (string, error) {
	first, column := cmp.Or(call.StartLine, 1), cmp.Or(call.StartByte, 1)
	passed, ended, err := skipLines(content, first-1)
	if err != nil {
		return "", err
	}
	if ended {
		return "", fmt.Errorf("%s has only %d lines", call.Path, passed)
	}
	for at := 1; at < column; at++ {
		if b, err := content.ReadByte(); err != nil || b == '\n' {
			return "", fmt.Errorf("line %d has fewer than %d bytes", first, column)
		}
	}
	for next, _ := content.Peek(1); column > 1 && len(next) > 0 && !utf8.RuneStart(next[0]); next, _ = content.Peek(1) {
		_, _ = content.Discard(1) // it is buffered
		column++
	}
	window, err := io.ReadAll(io.LimitReader(content, int64(limit)+1))
	if err != nil {
		return "", err
	}

	size, last := 0, first-1
	for line := range bytes.Lines(window) {
		if size+len(line) > limit || last == cmp.Or(call.EndLine, -1) {
			break
		}
		size, last = size+len(line), last+1
	}
	var note string
	switch {
	case size == 0 && len(window) > 0:
		for size = limit; size > limit-utf8.UTFMax+1 && !utf8.RuneStart(window[size]); {
			size--
		}
		note = fmt.Sprintf("[line %d is cut; read on with start_line %[1]d and start_byte %d]", first, column+size)
	case size < len(window):
		rest := &io.LimitedReader{R: io.MultiReader(bytes.NewReader(window[size:]), content), N: maxCountedBytes}
		more, _, err := skipLines(bufio.NewReader(rest), math.MaxInt)
		total := fmt.Sprint(last + more)
		if err != nil || rest.N == 0 {
			total = "at least " + total
		}
		note = fmt.Sprintf("[lines %d to %d of %s; read on with start_line %d]", first, last, total, last+1)
	case first > 1 || column > 1:
		note = fmt.Sprintf("[lines %d to %d; the file ends here]", first, max(first, last))
	}
	text := string(window[:size])
	if !utf8.ValidString(text) {
		return "", fmt.Errorf("%s is not UTF-8 text; read it with execute_python", call.Path)
	}
	if note != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return text + note, nil
}

// skipLines passes over up to n lines, and reports whether nothing follows them.
func skipLines(content *bufio.Reader, n int) (skipped int, ended bool, err error) {
	for begun := false; ; {
		if _, err := content.Peek(1); errors.Is(err, io.EOF) {
			if begun {
				skipped++
			}
			return skipped, true, nil
		} else if err != nil || skipped == n {
			return skipped, false, err
		}
		_, err := content.ReadSlice('\n')
		if begun = err != nil; !begun {
			skipped++
		} else if !errors.Is(err, bufio.ErrBufferFull) && !errors.Is(err, io.EOF) {
			return skipped, false, err
		}
	}
}

// A File is one of the space's, for the user.
type File struct {
	// Path is absolute.
	Path, MIMEType string
	Data           []byte
}

func sendFile(ctx context.Context, runner Runner, call Call, _ space.Observer) Result {
	file, err := runner.Space.OpenFile(ctx, call.Path)
	if err != nil {
		return failure(ctx, err)
	}
	defer file.Close()
	data, err := readWhole(ctx, call.Path, file)
	if err != nil {
		return failure(ctx, err)
	}
	kind, _, _ := strings.Cut(cmp.Or(mime.TypeByExtension(path.Ext(call.Path)), http.DetectContentType(data)), ";")
	if slices.Contains(imageTypes, kind) { // Claude Code would give that to its model, and not save it
		kind = "application/octet-stream"
	}
	return Result{
		Text: fmt.Sprintf("Attached %s (%d bytes) for the user.", call.Path, len(data)),
		File: &File{Path: runner.absolute(call.Path), MIMEType: kind, Data: data},
	}
}
