package datadir

import "github.com/agent-spaces/spaces/internal/datadir/subid"

func removeAsOtherIDs(path string) error { return subid.RemoveAll(path) }
