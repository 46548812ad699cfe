//go:build linux

package cgroup

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

const systemdTimeout = 20 * time.Second

func systemdBooted() bool { return exists("/run/systemd/system") }

// enterScope has this user's systemd move the process into a new scope, and
// hand that over. The scope goes when the process does.
func enterScope() error {
	ctx, cancel := context.WithTimeout(context.Background(), systemdTimeout)
	defer cancel()
	manager, err := systemd.NewConnection(func() (*dbus.Conn, error) { return dialManager(ctx) })
	if err != nil {
		return err
	}
	defer manager.Close()

	name := "agent-spaces-" + strings.ToLower(rand.Text()[:12]) + ".scope"
	if _, err = manager.StartTransientUnitContext(ctx, name, "fail", []systemd.Property{
		systemd.PropDescription("Agent Spaces"),
		systemd.PropPids(uint32(os.Getpid())),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "CollectMode", Value: dbus.MakeVariant("inactive-or-failed")},
		// Each space has its own process limit.
		{Name: "TasksMax", Value: dbus.MakeVariant(^uint64(0))},
	}, nil); err != nil {
		return err
	}
	for {
		if dir, err := ownUnified(); err != nil || filepath.Base(dir) == name {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%s did not start in %v", name, systemdTimeout)
		case <-time.After(time.Millisecond):
		}
	}
}

// dialManager uses systemd's own socket, which needs no D-Bus daemon.
func dialManager(ctx context.Context) (*dbus.Conn, error) {
	uid := strconv.Itoa(os.Geteuid())
	runtimeDir := "/run"
	if uid != "0" {
		runtimeDir = cmp.Or(os.Getenv("XDG_RUNTIME_DIR"), "/run/user/"+uid)
	}
	conn, err := dbus.Dial("unix:path="+dbus.EscapeBusAddressValue(runtimeDir+"/systemd/private"),
		dbus.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	if err := conn.Auth([]dbus.Auth{dbus.AuthExternal(uid)}); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}
