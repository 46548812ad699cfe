package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"syscall"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/agent-spaces/spaces/internal/sandbox/layer"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	platform     = "linux/" + runtime.GOARCH
	holdersShown = 5
)

func notFound(name string) error {
	return protocol.Errorf(protocol.CodeImageNotFound, "image %q not found; try: spaces image pull %s", name, name)
}

func gone(id string) error {
	return protocol.Errorf(protocol.CodeImageNotFound, "image %.80q is no longer here; pull or import it again", id)
}

func inUse(name string, holders []string) error {
	shown := strings.Join(holders[:min(len(holders), holdersShown)], ", ")
	if len(holders) > holdersShown {
		shown += fmt.Sprintf(" and %d more", len(holders)-holdersShown)
	}
	return protocol.Errorf(protocol.CodeConflict, "image %q is in use by %s; remove those first", name, shown)
}

func wrongPlatform(name, has string) error {
	return protocol.Errorf(protocol.CodeNotSupported,
		"image %q is for %.200s, and this machine is %s; use one built with --platform %s",
		name, has, platform, platform)
}

func severalImages(name string) error {
	return protocol.Errorf(protocol.CodeValidation,
		"the source of %q holds several images; save just one, with: docker save IMAGE:TAG", name)
}

// explain turns the failure of a job into an error for its user. retryAdvice says how to get an undamaged
// copy.
func (j *job) explain(ctx context.Context, err error, retryAdvice string) error {
	var (
		userErr *protocol.Error
		refused *layer.RefusedError
	)
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.As(err, &userErr):
		return userErr
	case errors.As(err, &refused):
		return protocol.Errorf(protocol.CodeValidation,
			"image %q is refused: %v; rebuild it without that entry", j.name, refused)
	case errors.Is(err, layer.ErrDiskFull), errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return protocol.Errorf(protocol.CodeTooLarge,
			"image %q does not fit on the disk of %s with %d MiB to spare; free some room, or remove an image with: "+
				"spaces image rm NAME", j.name, j.store.dir, j.store.reserve>>20)
	case errors.Is(err, io.ErrUnexpectedEOF):
		return protocol.Errorf(protocol.CodeValidation, "image %q is cut off before its end; %s", j.name, retryAdvice)
	case errors.Is(err, syscall.EISDIR):
		return protocol.Errorf(protocol.CodeValidation,
			"image %q cannot be read from a directory; pack it first, with: tar -cf FILE -C DIR .", j.name)
	case errors.As(err, new(*fs.PathError)), errors.As(err, new(syscall.Errno)):
		return protocol.Errorf(protocol.CodeInternal, "image %q could not be stored: %v", j.name, err)
	}
	return protocol.Errorf(protocol.CodeValidation, "image %q is damaged (%.300v); %s", j.name, err, retryAdvice)
}

// registryError explains the failures that are the registry's or the network's, and returns others as they are.
func registryError(err error, name, registry string) error {
	var answer *transport.Error
	answered := errors.As(err, &answer)
	switch {
	case answered && (answer.StatusCode == http.StatusUnauthorized || answer.StatusCode == http.StatusForbidden):
		return protocol.Errorf(protocol.CodeUnauthorized,
			"%s denied access to image %q; check the name, or sign in with: docker login %s", registry, name, registry)
	case answered && answer.StatusCode == http.StatusNotFound:
		return protocol.Errorf(protocol.CodeImageNotFound,
			"image %q not found at %s; check its name and tag", name, registry)
	case answered:
		return protocol.Errorf(protocol.CodeUnavailable,
			"%s did not serve image %q (%.300v); try again later", registry, name, answer)
	case errors.As(err, new(*net.OpError)), errors.As(err, new(*url.Error)):
		return protocol.Errorf(protocol.CodeUnavailable,
			"cannot reach %s for image %q (%.300v); check the name, the network and HTTPS_PROXY, or use: "+
				"spaces image import FILE NAME", registry, name, err)
	}
	return err
}
