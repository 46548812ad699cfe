package mcpserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/tool"
)

const (
	// maxEmbeddedBytes keeps a result, in base64, under the 1 MB that hosts take.
	maxEmbeddedBytes = 700 << 10
	// firstWithLinks is the protocol version that brought resource links.
	firstWithLinks = "2025-06-18"
	fileScheme     = "space"
)

var fileTemplate = &mcp.ResourceTemplate{
	Name: "file", URITemplate: fileScheme + ":///{+path}", Description: "A file of the space, by its absolute path.",
}

// attach adds a file to the result of send_file. A small one is embedded, which more hosts take. A large one is
// a link, which the host reads with resources/read.
func (s *session) attach(result *mcp.CallToolResult, file tool.File, request *mcp.CallToolRequest) *mcp.CallToolResult {
	uri := url.URL{Scheme: fileScheme, Path: file.Path}
	if s.handle != "" {
		uri.RawQuery = url.Values{handleArgument: {s.handle}}.Encode()
	}
	var attached mcp.Content
	switch {
	case len(file.Data) <= maxEmbeddedBytes:
		// As a blob, since hosts give a text resource to the model instead.
		attached = &mcp.EmbeddedResource{
			Resource: &mcp.ResourceContents{URI: uri.String(), MIMEType: file.MIMEType, Blob: file.Data},
		}
	case request.ProtocolVersion() < firstWithLinks:
		return resultOf(failure(fmt.Errorf("this host takes no file over %d KiB; compress it or split it",
			maxEmbeddedBytes>>10)))
	default:
		attached = &mcp.ResourceLink{
			URI: uri.String(), Name: path.Base(file.Path), MIMEType: file.MIMEType, Size: new(int64(len(file.Data))),
		}
	}
	result.Content = append(result.Content, attached)
	return result
}

// readResource answers with what send_file would give now, so the policy and the limits are the same.
func readResource(resolver sessionResolver) mcp.ResourceHandler {
	return func(ctx context.Context, request *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		uri, err := url.Parse(request.Params.URI)
		if err != nil {
			return nil, mcp.ResourceNotFoundError(request.Params.URI)
		}
		// With no handle at all, a client that needs one would get a new space. Maps of strings always encode.
		handle, _ := json.Marshal(map[string]string{handleArgument: cmp.Or(uri.Query().Get(handleArgument), "none")})
		s, err := resolver.sessionOf(ctx, &mcp.CallToolRequest{
			Session: request.Session, Params: &mcp.CallToolParamsRaw{Arguments: handle}, Extra: request.Extra,
		})
		if err != nil {
			return nil, err
		}
		arguments, _ := json.Marshal(map[string]string{"path": uri.Path})
		c, err := s.start(&mcp.CallToolParamsRaw{Name: "send_file", Arguments: arguments})
		if err != nil {
			return nil, err
		}
		defer context.AfterFunc(ctx, c.cancel)()
		<-c.done
		if c.result.File == nil {
			return nil, errors.New(strings.TrimPrefix(c.result.Text, "Error: "))
		}
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{
			{URI: request.Params.URI, MIMEType: c.result.File.MIMEType, Blob: c.result.File.Data},
		}}, nil
	}
}
