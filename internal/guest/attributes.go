//go:build linux

package guest

import (
	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/guest/files"
	"github.com/agent-spaces/spaces/internal/wire"
)

func setAttributes(file wire.File) error {
	if file.Owner != "" {
		owner, err := account.Lookup(file.Owner)
		if err != nil {
			return err
		}
		for i := range file.Attributes {
			file.Attributes[i].UID, file.Attributes[i].GID = owner.UID, owner.GID
		}
	}
	return files.SetAttributes(file.Attributes)
}
