package rest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/protocol"
)

// trailerOmitted counts the entries that an archive lacks.
const trailerOmitted = "X-Omitted"

type fileContent struct {
	Content  string            `json:"content"`
	Encoding protocol.Encoding `json:"encoding,omitempty" enum:"utf-8,base64"`
}

type writtenFile struct {
	Path string `json:"path"`
	Size int64  `json:"size" doc:"For an archive, the size of all its files."`
}

type deletedFile struct {
	Path    string `json:"path"`
	Deleted bool   `json:"deleted"`
}

func (s *server) fileRoutes() []route {
	const pattern = "/v1/spaces/{id}/files/{path...}"
	user := parameter{
		name: "user", kind: freeText,
		description: "Act as `agent`, `root` or an account of the image. " +
			"Any but the space's own needs a space with sudo.",
	}
	raw := []string{mediaBytes, mediaTar}
	return []route{{
		method: http.MethodGet, pattern: pattern, handle: s.inSpace(readFile),
		name: "readFile", summary: "Read a file or list a directory",
		description: "`Accept` may ask for a file's raw bytes, or for a directory as a tar archive. " +
			"If entries are left out of an archive, an error follows its end marker as JSON, and names them.",
		query: []parameter{
			{
				name: "encoding", kind: choice, choices: []string{string(protocol.UTF8), string(protocol.Base64)},
				description: "How JSON holds a file's bytes.",
			},
			{name: "recursive", kind: boolean, description: "List subdirectories' content too."},
			user,
		},
		responseTypes: []any{protocol.File{}, protocol.Directory{}}, produces: raw,
		errorStatuses: []int{http.StatusForbidden, http.StatusConflict, http.StatusRequestEntityTooLarge},
	}, {
		method: http.MethodPut, pattern: pattern, handle: s.inSpace(writeFile),
		name: "writeFile", summary: "Write a file, or unpack a tar archive into a directory",
		description: "Where the policy refuses some entries of an archive, the rest are written, " +
			"and the answer is POLICY_DENIED with their number in `details.omitted`.",
		query: []parameter{user}, requestType: fileContent{}, consumes: raw, responseTypes: []any{writtenFile{}},
		errorStatuses: []int{http.StatusForbidden},
	}, {
		method: http.MethodDelete, pattern: pattern, handle: s.inSpace(deleteFile),
		name: "deleteFile", summary: "Delete a file or a directory",
		query: []parameter{
			{name: "recursive", kind: boolean, description: "Delete a directory that is not empty."},
			user,
		},
		responseTypes: []any{deletedFile{}}, errorStatuses: []int{http.StatusForbidden, http.StatusConflict},
	}, {
		method: http.MethodGet, pattern: "/v1/spaces/{id}/stat/{path...}", handle: s.inSpace(statFile),
		name: "statFile", summary: "Describe what a path leads to",
		query: []parameter{user}, responseTypes: []any{protocol.FileStat{}},
		errorStatuses: []int{http.StatusForbidden, http.StatusConflict},
	}, {
		method: http.MethodPut, pattern: "/v1/spaces/{id}/directories/{path...}", handle: s.inSpace(makeDirectory),
		name: "makeDirectory", summary: "Make a directory and its parents, unless it exists",
		query: []parameter{user}, responseTypes: []any{protocol.MadeDirectory{}},
		errorStatuses: []int{http.StatusForbidden, http.StatusConflict, http.StatusRequestEntityTooLarge},
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/move", handle: inSpaceWith(s, moveFile),
		name: "moveFile", summary: "Move a file, a link or a directory",
		query: []parameter{user}, requestType: protocol.Move{}, responseTypes: []any{protocol.Move{}},
		errorStatuses: []int{http.StatusForbidden, http.StatusConflict},
	}, {
		method: http.MethodPost, pattern: "/v1/spaces/{id}/search", handle: inSpaceWith(s, searchFiles),
		name: "searchFiles", summary: "Find files by name, or lines in them",
		query: []parameter{user}, requestType: protocol.Search{}, responseTypes: []any{protocol.SearchResult{}},
		errorStatuses: []int{http.StatusForbidden, http.StatusConflict},
	}, {
		method: http.MethodGet, pattern: "/v1/spaces/{id}/watch/{path...}", handle: s.inSpace(watchFiles),
		name: "watchFiles", summary: "Follow the changes in a directory",
		description: "It needs `Accept: text/event-stream`, and has begun once the headers are sent. " +
			"`change` messages follow, and `end` if the directory itself is deleted or moved, or `error`.",
		query: []parameter{
			{name: "recursive", kind: boolean, description: "Watch its subdirectories too."},
			user,
		},
		produces: []string{mediaEvents}, eventTypes: []any{protocol.FileChange{}, protocol.Error{}},
		errorStatuses: []int{http.StatusForbidden, http.StatusConflict},
	}}
}

func (c *call) filePath() string { return c.request.PathValue("path") }

func (c *call) filesOf(sp space.Space) space.Files {
	return sp.Files().As(protocol.User(c.query.text("user")))
}

func readFile(c *call, sp space.Space) (any, error) {
	switch c.accepted() {
	case mediaBytes:
		return nil, downloadFile(c, sp)
	case mediaTar:
		return nil, downloadArchive(c, sp)
	}
	entry, err := c.filesOf(sp).Stat(c.ctx, c.filePath())
	if err != nil {
		return nil, err
	}
	if entry.Type == protocol.TypeDirectory {
		return c.filesOf(sp).List(c.ctx, c.filePath(), c.query.boolean("recursive"))
	}
	return c.filesOf(sp).Read(c.ctx, c.filePath(), protocol.Encoding(c.query.text("encoding")))
}

func downloadFile(c *call, sp space.Space) error {
	file, size, err := c.filesOf(sp).Open(c.ctx, c.filePath())
	if err != nil {
		return err
	}
	defer file.Close()
	c.response.Header().Set("Content-Type", mediaBytes)
	c.response.Header().Set("Content-Length", strconv.FormatInt(size, 10))
	c.response.WriteHeader(http.StatusOK)
	if c.request.Method != http.MethodHead {
		_, err = io.CopyBuffer(c.response, file, make([]byte, max(1, min(size, writeChunk))))
	}
	return err
}

// downloadArchive streams a directory as tar. Which entries were left out is known only at the end, after the
// status has been sent, so that error is appended after the archive's end marker, where tar programs do not
// look. A header would take a second walk of the tree, and browsers, httpx and many proxies drop trailers.
func downloadArchive(c *call, sp space.Space) error {
	c.response.Header().Set("Content-Type", mediaTar)
	// Until the buffer is first flushed no status is sent, so a failure can still be an ordinary error response.
	out := bufio.NewWriterSize(c.response, writeChunk)
	err := c.filesOf(sp).ReadArchive(c.ctx, c.filePath(), out)
	if err == nil {
		return out.Flush()
	}
	partial, ok := errors.AsType[*protocol.Error](err)
	if !ok || partial.Details["omitted"] == nil {
		return err
	}
	text, err := encode(partial)
	if err != nil {
		return err
	}
	// GNU tar refuses a file that ends within a block.
	const block = 512
	_, _ = out.Write(append(text, bytes.Repeat([]byte{' '}, -len(text)&(block-1))...)) // Flush repeats the error
	if err := out.Flush(); err != nil {
		return err
	}
	c.errorCode = partial.Code
	err = c.response.flush() // only a chunked response has a trailer
	c.response.Header().Set(http.TrailerPrefix+trailerOmitted, fmt.Sprint(partial.Details["omitted"]))
	return err
}

func writeFile(c *call, sp space.Space) (_ any, err error) {
	written := writtenFile{Path: c.filePath()}
	write, body := c.filesOf(sp).Write, io.Reader(&c.content)
	switch c.contentType() {
	case mediaBytes:
	case mediaTar:
		write = c.filesOf(sp).WriteArchive
	default:
		body, err = c.contentInJSON()
		if err != nil {
			return nil, err
		}
	}
	written.Size, err = write(c.ctx, written.Path, body)
	return written, err
}

func (c *call) contentInJSON() (io.Reader, error) {
	var file fileContent
	if err := c.decode(&file); err != nil {
		if c.contentType() != mediaJSON {
			err = withHint(err, protocol.CodeValidation, "to send the file itself, set Content-Type: "+mediaBytes)
		}
		return nil, err
	}
	data, err := file.Encoding.Decode(file.Content)
	return bytes.NewReader(data), err
}

func deleteFile(c *call, sp space.Space) (any, error) {
	recursive := c.query.boolean("recursive")
	err := c.filesOf(sp).Delete(c.ctx, c.filePath(), recursive)
	if !recursive {
		err = withHint(err, protocol.CodeConflict, "to delete a directory with its content, add ?recursive=true")
	}
	return deletedFile{Path: c.filePath(), Deleted: true}, err
}

func statFile(c *call, sp space.Space) (any, error) {
	return c.filesOf(sp).Describe(c.ctx, c.filePath())
}

func makeDirectory(c *call, sp space.Space) (any, error) {
	return c.filesOf(sp).Mkdir(c.ctx, c.filePath())
}

func moveFile(c *call, sp space.Space, move protocol.Move) (any, error) {
	return move, c.filesOf(sp).Move(c.ctx, move)
}

func searchFiles(c *call, sp space.Space, query protocol.Search) (any, error) {
	return c.filesOf(sp).Search(c.ctx, query)
}

func watchFiles(c *call, sp space.Space) (any, error) {
	if c.accepted() != mediaEvents || c.request.Method == http.MethodHead {
		return nil, protocol.Errorf(protocol.CodeValidation, "a watch is a stream; GET it with Accept: "+mediaEvents)
	}
	watch, err := c.filesOf(sp).Watch(c.ctx, c.filePath(), c.query.boolean("recursive"))
	if err != nil {
		return nil, err
	}
	defer watch.Close()
	c.beginStream()
	return watch.Follow(func(change protocol.FileChange) error {
		c.stream.send("change", change)
		return c.ctx.Err() // a failed write cancels c.ctx
	})
}

// withHint appends a hint in HTTP's terms, such as a parameter to set, to an error with the given code.
func withHint(err error, code protocol.Code, hint string) error {
	if apiErr, ok := errors.AsType[*protocol.Error](err); ok && apiErr.Code == code {
		return &protocol.Error{Code: code, Message: apiErr.Message + "; " + hint, Details: apiErr.Details}
	}
	return err
}
