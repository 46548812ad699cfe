package policy

import (
	"cmp"
	"reflect"

	"github.com/agent-spaces/spaces/protocol"
)

// Merge lays changes over base, field by field. Allowed domains turn the
// network on, whatever base says, unless changes say otherwise themselves.
func Merge(base, changes protocol.PolicyOverrides) protocol.PolicyOverrides {
	if changes.Network.AllowedDomains != nil {
		base.Network.Enabled = nil
	}
	return protocol.PolicyOverrides{
		Filesystem: protocol.FilesystemPolicy{
			Enabled:      cmp.Or(changes.Filesystem.Enabled, base.Filesystem.Enabled),
			ReadOnly:     cmp.Or(changes.Filesystem.ReadOnly, base.Filesystem.ReadOnly),
			MaxFileSize:  cmp.Or(changes.Filesystem.MaxFileSize, base.Filesystem.MaxFileSize),
			AllowedPaths: listOr(changes.Filesystem.AllowedPaths, base.Filesystem.AllowedPaths),
			BlockedPaths: listOr(changes.Filesystem.BlockedPaths, base.Filesystem.BlockedPaths),
		},
		Shell: protocol.ShellPolicy{
			Enabled:          cmp.Or(changes.Shell.Enabled, base.Shell.Enabled),
			AllowedCommands:  listOr(changes.Shell.AllowedCommands, base.Shell.AllowedCommands),
			BlockedPatterns:  listOr(changes.Shell.BlockedPatterns, base.Shell.BlockedPatterns),
			ApprovalRequired: listOr(changes.Shell.ApprovalRequired, base.Shell.ApprovalRequired),
			Timeout:          cmp.Or(changes.Shell.Timeout, base.Shell.Timeout),
			MaxTimeout:       cmp.Or(changes.Shell.MaxTimeout, base.Shell.MaxTimeout),
		},
		Network: protocol.NetworkPolicy{
			Enabled:        cmp.Or(changes.Network.Enabled, base.Network.Enabled),
			AllowedDomains: listOr(changes.Network.AllowedDomains, base.Network.AllowedDomains),
			BlockedDomains: listOr(changes.Network.BlockedDomains, base.Network.BlockedDomains),
		},
	}
}

func listOr(list, otherwise []string) []string {
	if list == nil {
		return otherwise
	}
	return list
}

func isEmpty(fields protocol.PolicyOverrides) bool { return reflect.ValueOf(&fields).Elem().IsZero() }
