package rest

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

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

func (s *server) readFile(c *call) (any, error) {
	switch c.accepted() {
	case mediaBytes:
		return nil, s.downloadFile(c)
	case mediaTar:
		return nil, s.downloadArchive(c)
	}
	entry, err := s.Service.Stat(c.ctx, c.caller, c.spaceID(), c.filePath())
	if err != nil {
		return nil, err
	}
	if entry.Type == protocol.TypeDirectory {
		return s.Service.ListFiles(c.ctx, c.caller, c.spaceID(), c.filePath(), c.query.boolean("recursive"))
	}
	return s.Service.ReadFile(c.ctx, c.caller, c.spaceID(), c.filePath(), protocol.Encoding(c.query.text("encoding")))
}

func (s *server) downloadFile(c *call) error {
	file, size, err := s.Service.OpenFile(c.ctx, c.caller, c.spaceID(), c.filePath())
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

// downloadArchive learns what was left out only once the status has gone. The
// error follows the archive's end marker, where tar programs do not look, since
// browsers and many libraries and proxies cannot read a trailer.
func (s *server) downloadArchive(c *call) error {
	c.response.Header().Set("Content-Type", mediaTar)
	// Until the buffer first fills, a failure can still be a proper error.
	out := bufio.NewWriterSize(c.response, writeChunk)
	err := s.Service.ReadArchive(c.ctx, c.caller, c.spaceID(), c.filePath(), out)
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
	c.outcome = partial.Code
	err = c.response.flush() // only a chunked response has a trailer
	c.response.Header().Set(http.TrailerPrefix+trailerOmitted, fmt.Sprint(partial.Details["omitted"]))
	return err
}

func (s *server) writeFile(c *call) (_ any, err error) {
	written := writtenFile{Path: c.filePath()}
	write, body := s.Service.WriteFile, io.Reader(&c.content)
	switch c.contentType() {
	case mediaBytes:
	case mediaTar:
		write = s.Service.WriteArchive
	default:
		if body, err = c.contentInJSON(); err != nil {
			return nil, err
		}
	}
	written.Size, err = write(c.ctx, c.caller, c.spaceID(), written.Path, body)
	return written, err
}

func (c *call) contentInJSON() (io.Reader, error) {
	var file fileContent
	if err := c.decode(&file); err != nil {
		if c.contentType() != mediaJSON {
			err = advise(err, protocol.CodeValidation, "to send the file itself, set Content-Type: "+mediaBytes)
		}
		return nil, err
	}
	data, err := file.Encoding.Decode(file.Content)
	return bytes.NewReader(data), err
}

func (s *server) deleteFile(c *call) (any, error) {
	recursive := c.query.boolean("recursive")
	err := s.Service.DeleteFile(c.ctx, c.caller, c.spaceID(), c.filePath(), recursive)
	if !recursive {
		err = advise(err, protocol.CodeConflict, "to delete a directory with its content, add ?recursive=true")
	}
	return deletedFile{Path: c.filePath(), Deleted: true}, err
}

// advise adds a way forward, in HTTP's terms, to an error with the given code.
func advise(err error, code protocol.Code, advice string) error {
	if refusal, ok := errors.AsType[*protocol.Error](err); ok && refusal.Code == code {
		return &protocol.Error{Code: code, Message: refusal.Message + "; " + advice, Details: refusal.Details}
	}
	return err
}
