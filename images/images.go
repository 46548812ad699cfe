// Package images holds the Dockerfiles of the images that spaces can build.
package images

import (
	_ "embed"
	"strings"
)

// Standard is the standard image's Dockerfile. It needs no other file.
//
//go:embed Dockerfile
var Standard string

// Desktop is the desktop image's, which builds on the standard image.
//
//go:embed desktop.Dockerfile
var Desktop string

// StandardBase returns the image that Standard builds on by default.
func StandardBase() string {
	_, rest, _ := strings.Cut(Standard, "\nARG BASE=")
	base, _, _ := strings.Cut(rest, "\n")
	return base
}
