package client

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"mime/multipart"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/agent-spaces/spaces/protocol"
)

// BuildImage builds a Dockerfile into an image of the key's. archive is the context as a tar archive, such as
// PackContext gives, or nil for none. log, unless nil, gets the progress. An error from it cancels the
// build, as the end of ctx does. The steps that have ended stay cached.
func (c *Client) BuildImage(
	ctx context.Context, options protocol.BuildOptions, archive io.Reader, log func(protocol.BuildLog) error,
) (image protocol.Image, err error) {
	r := request{method: http.MethodPost, path: "/builds", accept: "text/event-stream", once: true}
	if archive == nil {
		r.payload = options
	} else if r.body, r.contentType, err = buildForm(options, archive); err != nil {
		return image, err
	}
	response, err := c.open(ctx, r)
	if err != nil {
		return image, err
	}
	defer response.Body.Close()
	err = readStream(response.Body, "the build", "image", &image, func(name string, data []byte) error {
		if name != "log" {
			return nil
		}
		return deliver(data, log)
	})
	return image, err
}

func buildForm(options protocol.BuildOptions, archive io.Reader) (body io.Reader, contentType string, err error) {
	text, err := json.Marshal(options)
	var frame bytes.Buffer
	form := multipart.NewWriter(&frame)
	_ = form.WriteField("options", string(text)) // a buffer takes all
	_, _ = form.CreateFormFile("context", "context.tar")
	head := bytes.Clone(frame.Next(frame.Len()))
	_ = form.Close()
	return io.MultiReader(bytes.NewReader(head), archive, &frame), form.FormDataContentType(), err
}

// ClearBuildCache drops the key's cached build steps, or every key's for an admin.
func (c *Client) ClearBuildCache(ctx context.Context) (protocol.ClearedCache, error) {
	return call[protocol.ClearedCache](ctx, c, request{method: http.MethodDelete, path: "/builds/cache"})
}

// PackContext returns a directory as a tar archive for BuildImage, which must be closed. What .dockerignore lists
// stays on this machine, and no link is followed. dockerfile is as BuildOptions.DockerfilePath gives it.
func PackContext(dir, dockerfile string) (io.ReadCloser, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	ignored, err := readIgnoreFile(dir, path.Clean(dockerfile))
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	reader, writer := io.Pipe()
	go func() {
		defer root.Close()
		buffered := bufio.NewWriterSize(writer, 64<<10)
		err := pack(root, buffered, func(name string) bool {
			if matched, err := ignored.MatchesOrParentMatches(name); !matched && err == nil {
				return false
			}
			info, err := root.Lstat(name)
			return err != nil || !info.IsDir() || !slices.ContainsFunc(ignored.Patterns(), mayKeepBelow(name))
		})
		if err == nil {
			err = buffered.Flush()
		}
		writer.CloseWithError(err)
	}()
	return reader, nil
}

func readIgnoreFile(dir, dockerfile string) (ignored *patternmatcher.PatternMatcher, err error) {
	name := dockerfile + ".dockerignore"
	text, err := os.ReadFile(filepath.Join(dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		name = ".dockerignore"
		text, err = os.ReadFile(filepath.Join(dir, name))
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if bytes.IndexByte(text, 0) >= 0 { // no pattern would match, and all would be sent
		return nil, protocol.Errorf(protocol.CodeValidation, "%s is not UTF-8; save it so", name)
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))))
	if err == nil {
		// The server needs these two, and keeps them from COPY if they are listed.
		ignored, err = patternmatcher.New(append(patterns, "!"+name, "!"+dockerfile))
	}
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeValidation,
			"%s has a bad pattern (%v); write each as in Go's path.Match, or with **", name, err)
	}
	return ignored, nil
}

// mayKeepBelow returns a test for an exception that could match something in an ignored directory.
// It goes by the text before the first wildcard.
func mayKeepBelow(dir string) func(*patternmatcher.Pattern) bool {
	return func(pattern *patternmatcher.Pattern) bool {
		text := filepath.ToSlash(pattern.String())
		wildcard := strings.IndexAny(text, `*?[\`)
		reaches := wildcard >= 0 && (strings.Contains(text[wildcard:], "/") || strings.Contains(text, "**"))
		return pattern.Exclusion() &&
			(strings.HasPrefix(text, dir+"/") || reaches && strings.HasPrefix(dir+"/", text[:wildcard]))
	}
}
