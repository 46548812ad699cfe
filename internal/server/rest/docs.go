package rest

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"io"
	"mime"
	"net/http"
	"path"
	"strings"

	"github.com/swaggest/swgui/v5/static"

	"github.com/agent-spaces/spaces/protocol"
)

var (
	//go:embed docs.html
	docsPage []byte
	//go:embed docs.js
	docsScript []byte
)

func (s *server) docs(c *call) (any, error) {
	// People paste keys into this page, so it may talk to this server alone.
	c.response.Header().Set("Content-Security-Policy",
		"default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'")
	c.sendBytes(http.StatusOK, "text/html; charset=utf-8", docsPage)
	return nil, nil
}

func (s *server) docsAsset(c *call) (any, error) {
	name := c.request.PathValue("asset")
	mediaType := mime.TypeByExtension(path.Ext(name))
	if name == "docs.js" {
		c.sendBytes(http.StatusOK, mediaType, docsScript)
		return nil, nil
	}
	asset, err := static.FS.ReadFile(name + ".gz")
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeNotFound, "the docs page has no asset %.80q", name)
	}
	c.response.Header().Set("Vary", "Accept-Encoding")
	if strings.Contains(c.request.Header.Get("Accept-Encoding"), "gzip") {
		c.response.Header().Set("Content-Encoding", "gzip")
	} else {
		asset, err = gunzip(asset)
		if err != nil {
			return nil, err
		}
	}
	c.sendBytes(http.StatusOK, mediaType, asset)
	return nil, nil
}

func gunzip(packed []byte) ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(reader)
}

func (s *server) openAPI(c *call) (any, error) {
	document, err := s.document()
	if err == nil {
		c.sendBytes(http.StatusOK, mediaJSON, document)
	}
	return nil, err
}
