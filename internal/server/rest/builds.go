package rest

import (
	"context"
	"errors"
	"io"
	"mime"
	"mime/multipart"

	"github.com/agent-spaces/spaces/protocol"
)

const (
	mediaForm = "multipart/form-data"
	// maxBuildOptions leaves room for the largest Dockerfile, escaped.
	maxBuildOptions = 4 * protocol.MaxDockerfileBytes
)

// buildImage, unlike other requests that change something, is cancelled by a disconnect. Nothing else could
// cancel it, and a repeat goes on from the last step that ended.
func (s *server) buildImage(c *call) (any, error) {
	var options protocol.BuildOptions
	archive, err := c.readBuild(&options)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(c.request.Context(), cancel)()
	streamed := c.accepted() == mediaEvents
	return s.Service.Build(ctx, c.caller, options, archive, func(log protocol.BuildLog) {
		if streamed && c.stream == nil { // only now, so that a refusal keeps its status and its envelope
			c.beginStream()
		}
		if streamed {
			c.stream.send("log", log)
		}
	})
}

// readBuild reads the options, and returns the context that follows them in a form, or nil.
func (c *call) readBuild(options *protocol.BuildOptions) (archive io.Reader, err error) {
	mediaType, parameters, _ := mime.ParseMediaType(c.request.Header.Get("Content-Type"))
	if mediaType != mediaForm {
		return nil, withHint(c.decode(options), protocol.CodeValidation,
			`to send a context too, use `+mediaForm+` with the parts "options" and "context"`)
	}
	form := multipart.NewReader(&c.content, parameters["boundary"])
	part, err := nextPart(form, "options")
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(part, maxBuildOptions+1))
	switch {
	case err != nil:
		return nil, protocol.Invalid("options", "is cut off (%v); send it whole", err)
	case len(text) > maxBuildOptions:
		return nil, protocol.Errorf(protocol.CodeTooLarge,
			"the options are over the limit of %d MiB", maxBuildOptions>>20)
	}
	if err := protocol.Decode(text, options); err != nil {
		return nil, err
	}
	part, err = nextPart(form, "context")
	return lastPart{part, &c.content}, err
}

func nextPart(form *multipart.Reader, name string) (io.Reader, error) {
	part, err := form.NextPart()
	if err != nil || part.FormName() != name {
		return nil, protocol.Invalid(name,
			`is missing; send a form of two parts: "options" as JSON, and then "context" as a tar archive`)
	}
	return part, nil
}

// A lastPart reads its body to the end, since net/http notices a disconnect only after that.
type lastPart struct{ part, body io.Reader }

func (p lastPart) Read(into []byte) (int, error) {
	n, err := p.part.Read(into)
	if errors.Is(err, io.EOF) {
		_, _ = io.CopyN(io.Discard, p.body, maxBuildOptions) // the part is whole
	}
	return n, err
}

func (s *server) clearBuildCache(c *call) (any, error) {
	steps, err := s.Service.Images().ClearCache(c.ctx, c.caller)
	return protocol.ClearedCache{Steps: steps}, err
}
