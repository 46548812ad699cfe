package space

import (
	"context"
	"errors"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/wire"
	"github.com/agent-spaces/spaces/protocol"
)

// resolvePath returns the absolute path that a path or a cwd stands for, to a user from userOf.
// An empty one is the workdir.
func (sp *space) resolvePath(ctx context.Context, user, given string) (_ string, err error) {
	var home string
	if protocol.InHome(given) {
		if home, err = sp.homeOf(ctx, user); err != nil {
			return "", err
		}
	}
	return protocol.ResolvePath(given, sp.record().Workdir, home)
}

// makeWorkdir makes a new space's workdir if the image lacks it. No policy judges that, as none judges a cwd.
func makeWorkdir(ctx context.Context, client *guestclient.Client, login store.Login) error {
	if login.Workdir == wire.Workspace {
		return nil
	}
	err := client.Mkdir(ctx, login.Workdir, 0)
	if login.Sudo && wire.HasReason(err, wire.Denied) {
		err = client.As(string(protocol.UserRoot)).MkdirForOwnUser(ctx, login.Workdir)
	}
	if refusal, ok := errors.AsType[*wire.Error](err); ok {
		return protocol.Invalid("workdir",
			"is not a directory of the image, and cannot be made: %s", refusal.Message)
	}
	return err
}
