package docker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	registryname "github.com/google/go-containerregistry/pkg/name"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/jsonstream"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/protocol"
)

func (i *images) Pull(ctx context.Context, name string, progress sandbox.Progress) (sandbox.Image, error) {
	ref, err := parseName(name)
	if err != nil {
		return sandbox.Image{}, err
	}
	before, err := i.find(ctx, name)
	if err != nil && !isMissing(err) {
		return sandbox.Image{}, err
	}
	if err := i.download(ctx, ref, progress); err != nil {
		return sandbox.Image{}, err
	}
	// Once the engine has moved the name, the image is either checked or taken back.
	ctx = context.WithoutCancel(ctx)
	found, err := i.find(ctx, name)
	if err != nil {
		return sandbox.Image{}, err
	}
	if err := i.checkPlatform(ctx, name, found.Os, found.Architecture); err != nil {
		if found.ID != before.ID {
			err = errors.Join(err, i.restoreName(ctx, ref, before.ID))
		}
		return sandbox.Image{}, err
	}
	pulled := describeImage(reference.FamiliarString(ref), found)
	return pulled, i.recordProvided(pulled)
}

// restoreName gives a name back to the image that had it, if one did.
func (i *images) restoreName(ctx context.Context, ref reference.Named, id string) error {
	err := i.untag(ctx, ref.String())
	if err == nil && id != "" {
		_, err = i.api.ImageTag(ctx, client.ImageTagOptions{Source: id, Target: ref.String()})
	}
	return err
}

func (i *images) download(ctx context.Context, ref reference.Named, progress sandbox.Progress) error {
	name := shortName(reference.FamiliarString(ref))
	login, err := credentials(ctx, ref)
	if err != nil {
		return err
	}
	header, err := authconfig.Encode(login)
	if err != nil {
		return err
	}
	step := "pulling " + name
	progress(step, 0, 0)
	stream, err := i.api.ImagePull(ctx, ref.String(), client.ImagePullOptions{RegistryAuth: header})
	if err == nil {
		layers := layerProgress{}
		err = followJob(stream, func(message jsonstream.Message) {
			if done, total := layers.add(message); total > 0 {
				progress(step, done, total)
			}
		})
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case mentions(err, "no matching manifest", "no match for platform"):
		return protocol.Errorf(protocol.CodeValidation,
			"image %q has no build for this Docker engine's architecture (%v); use one that has", name, err)
	case mentions(err, "not found", "manifest unknown", "name unknown",
		"denied", "unauthorized", "authentication required", "no basic auth"):
		return protocol.Errorf(protocol.CodeImageNotFound,
			"cannot pull image %q (%v); check the name, and for a private image run: docker login %s",
			name, err, reference.Domain(ref))
	}
	return protocol.Errorf(protocol.CodeUnavailable,
		"cannot pull image %q (%v); check that Docker can reach %s", name, err, reference.Domain(ref))
}

// credentials returns what `docker login` saved for an image's registry, if anything.
func credentials(ctx context.Context, ref reference.Named) (registry.AuthConfig, error) {
	repository, err := registryname.NewRepository(ref.Name())
	if err != nil {
		return registry.AuthConfig{}, err
	}
	var login *authn.AuthConfig
	source, err := authn.Resolve(ctx, authn.DefaultKeychain, repository)
	if err == nil {
		login, err = authn.Authorization(ctx, source)
	}
	if err != nil {
		return registry.AuthConfig{}, protocol.Errorf(protocol.CodeUnavailable,
			"cannot read your Docker credentials (%v); try: docker login %s", err, reference.Domain(ref))
	}
	server := repository.RegistryStr()
	if server == registryname.DefaultRegistry {
		server = authn.DefaultAuthKey
	}
	return registry.AuthConfig{
		ServerAddress: server, Username: login.Username, Password: login.Password,
		IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken,
	}, nil
}

// layerProgress sums the downloads that a pull reports layer by layer.
type layerProgress map[string]jsonstream.Progress

func (l layerProgress) add(message jsonstream.Message) (done, total int64) {
	size := l[message.ID].Total
	switch {
	case message.Status == "Downloading" && message.Progress != nil:
		l[message.ID] = *message.Progress
	case message.Status == "Download complete":
		l[message.ID] = jsonstream.Progress{Current: size, Total: size}
	}
	for _, layer := range l {
		done, total = done+layer.Current, total+layer.Total
	}
	return done, total
}

// followJob reads a job's messages to their end, and closes the stream. The
// engine reports a failure there, after a status of success.
func followJob(stream io.ReadCloser, onMessage func(jsonstream.Message)) error {
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var message jsonstream.Message
		err := decoder.Decode(&message)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return fmt.Errorf("read Docker's answer: %w", err)
		case message.Error != nil:
			return errors.New(message.Error.Message)
		}
		onMessage(message)
	}
}

// mentions classifies the failures of a job, which the engine gives only as text.
func mentions(err error, phrases ...string) bool {
	text := strings.ToLower(err.Error())
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
