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

func (c *call) filePath() string { return c.request.PathValue("path") }

func readFile(c *call, sp space.Space) (any, error) {
	switch c.accepted() {
	case mediaBytes:
		return nil, downloadFile(c, sp)
	case mediaTar:
		return nil, downloadArchive(c, sp)
	}
	entry, err := sp.Files().Stat(c.ctx, c.filePath())
	if err != nil {
		return nil, err
	}
	if entry.Type == protocol.TypeDirectory {
		return sp.Files().List(c.ctx, c.filePath(), c.query.boolean("recursive"))
	}
	return sp.Files().Read(c.ctx, c.filePath(), protocol.Encoding(c.query.text("encoding")))
}

func downloadFile(c *call, sp space.Space) error {
	file, size, err := sp.Files().Open(c.ctx, c.filePath())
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
	err := sp.Files().ReadArchive(c.ctx, c.filePath(), out)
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
	write, body := sp.Files().Write, io.Reader(&c.content)
	switch c.contentType() {
	case mediaBytes:
	case mediaTar:
		write = sp.Files().WriteArchive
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
	err := sp.Files().Delete(c.ctx, c.filePath(), recursive)
	if !recursive {
		err = withHint(err, protocol.CodeConflict, "to delete a directory with its content, add ?recursive=true")
	}
	return deletedFile{Path: c.filePath(), Deleted: true}, err
}

// withHint appends a hint in HTTP's terms, such as a parameter to set, to an error with the given code.
func withHint(err error, code protocol.Code, hint string) error {
	if apiErr, ok := errors.AsType[*protocol.Error](err); ok && apiErr.Code == code {
		return &protocol.Error{Code: code, Message: apiErr.Message + "; " + hint, Details: apiErr.Details}
	}
	return err
}
