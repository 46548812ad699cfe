package tool

import (
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/tool/termtext"
	"github.com/agent-spaces/spaces/protocol"
)

const maxImages = 16

// imageTypes cannot hold a script, as SVG can.
var imageTypes = []string{"image/png", "image/jpeg", "image/gif", "image/webp"}

// A Result is the outcome of a call. All of it comes from the space, and is untrusted.
type Result struct {
	// Text is never empty.
	Text   string
	Failed bool
	// Code is that of the service's error, where it refused the call.
	Code   protocol.Code
	Images []Image
	// Ports are those that a background command came to listen on.
	Ports []int
	// BlockedHosts are those that the network policy refused during the call.
	BlockedHosts []string
}

// An Image is a plot or a picture, whose first bytes agree with its type.
type Image struct {
	MIMEType string
	Data     []byte
}

func decodeImage(encoded any) (Image, bool) {
	text, _ := encoded.(string)
	data, err := base64.StdEncoding.DecodeString(text)
	image := Image{MIMEType: http.DetectContentType(data), Data: data}
	return image, err == nil && slices.Contains(imageTypes, image.MIMEType)
}

const cancelled = "The call was cancelled. It may have run in part."

func failure(ctx context.Context, err error) Result {
	if ctx.Err() != nil {
		return Result{Text: cancelled, Failed: true}
	}
	return Result{Text: "Error: " + err.Error(), Failed: true, Code: protocol.CodeOf(err)}
}

// joinLines joins those of parts that are not empty.
func joinLines(parts ...string) string {
	var lines []string
	for _, part := range parts {
		part = strings.TrimRight(part, "\n")
		if part != "" {
			lines = append(lines, part)
		}
	}
	return strings.Join(lines, "\n")
}

// Clip shortens text to limit bytes, and keeps its start and its end.
func Clip(text string, limit int) string { return termtext.Clip(text, limit) }
