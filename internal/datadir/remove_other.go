//go:build !linux

package datadir

import "errors"

func removeAsOtherIDs(string) error { return errors.ErrUnsupported }
