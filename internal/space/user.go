package space

import (
	"cmp"
	"context"
	"path"

	"github.com/agent-spaces/spaces/internal/sandbox"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// loginOf returns what valid options ask for.
func loginOf(options protocol.SpaceOptions) store.Login {
	login := store.Login{User: options.User, Sudo: options.Sudo}
	if options.Workdir != "" {
		login.Workdir = path.Clean(options.Workdir)
	}
	return login
}

// completeLogin fills in what a request left out, from its image's login and then from the defaults.
// A request that names its user takes no sudo from the image.
func completeLogin(asked, image store.Login) store.Login {
	login := store.Login{
		User:     cmp.Or(asked.User, image.User, protocol.UserAgent),
		Workdir:  cmp.Or(asked.Workdir, image.Workdir, wire.Workspace),
		ImageEnv: image.ImageEnv,
	}
	login.Sudo = asked.Sudo || login.User != protocol.UserAgent || asked.User == "" && image.Sudo
	if login.User == image.User {
		login.Home = image.Home
	}
	return login
}

func (r *Rules) checkSudo(login store.Login, traits sandbox.Traits) error {
	asked := `"sudo"`
	if login.User != protocol.UserAgent {
		asked = `user "` + string(login.User) + `"`
	}
	switch {
	case !login.Sudo:
		return nil
	case r.ForbidRoot:
		return protocol.Errorf(protocol.CodeForbidden,
			`%s is turned off here (--allow-root); ask for user "agent", with no "sudo"`, asked)
	case !traits.RootUser:
		return protocol.Errorf(protocol.CodeNotSupported,
			"%s cannot be given here: %s", asked, traits.WhyNoSudo)
	}
	return nil
}

// userOf checks the user that a command or a file call names, and returns it as the guest takes it:
// empty for the space's own.
func (sp *space) userOf(named protocol.User) (string, error) {
	record := sp.record()
	if named == "" || named == record.User {
		return "", nil
	}
	if err := named.Validate(); err != nil {
		return "", err
	}
	if !record.Sudo {
		return "", protocol.Invalid("user",
			`this space runs only as %q; to act as %q, create a space with "sudo": true`, record.User, named)
	}
	return string(named), nil
}

// homeOf returns the home directory of a user from userOf.
func (sp *space) homeOf(ctx context.Context, user string) (string, error) {
	if record := sp.record(); user == "" && (record.User == protocol.UserAgent || record.Home != "") {
		return cmp.Or(record.Home, wire.Home), nil
	}
	return withGuest(ctx, sp, func(client *guestclient.Client) (string, error) { return client.Home(ctx, user) })
}
