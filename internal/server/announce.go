package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/server/rest"
)

// The SDKs find a local server by these files in its data directory. They send
// the key to that address alone, which is there only while the server runs.
const (
	adminKeyFile = "admin.key"
	addressFile  = "server.url"
)

// An Audience is who reads an Announcement, which decides the secrets that it holds.
type Audience int

const (
	// Log is shown no secret, since its readers must not become admins.
	Log Audience = iota
	// Script has asked for JSON.
	Script
	// Terminal is a person.
	Terminal
)

// An Announcement says how to reach a server that has started.
type Announcement struct {
	URL string
	// NewKeyFile is set if this start made the admin key, and NewKey if the audience may see it too.
	NewKeyFile, NewKey string
	// SignInLink is empty if the audience may not see one.
	SignInLink string
}

type adminKey struct {
	secret string
	// unsaved is set for a key that this start has made.
	unsaved bool
}

func loadAdminKey(dir datadir.Dir, log *slog.Logger) (adminKey, error) {
	given, err := config.LoadCredentials(config.APIKeyVariable, config.BaseURLVariable)
	if err != nil {
		return adminKey{}, badSetting("%v", err)
	}
	if given.KeyFile != "" {
		log.Warn("the admin key comes from a file in the working directory", "file", given.KeyFile)
	}
	if given.APIKey != "" {
		return adminKey{secret: given.APIKey}, nil
	}
	saved, err := os.ReadFile(dir.Path(adminKeyFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return adminKey{}, fmt.Errorf("read the admin key: %w", err)
	}
	if secret := strings.TrimSpace(string(saved)); secret != "" {
		return adminKey{secret: secret}, nil
	}
	return adminKey{secret: "ask_" + strings.ToLower(rand.Text()), unsaved: true}, nil
}

// localURL is how a program on this machine reaches a listener.
func (s *server) localURL(address net.Addr) string {
	at := netip.MustParseAddrPort(address.String())
	if at.Addr().IsUnspecified() {
		at = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), at.Port())
	}
	return s.scheme() + "://" + at.String()
}

// isExposed reports whether other machines can reach the server. A preview domain implies a reverse proxy.
func (s *server) isExposed(address net.Addr) bool {
	return !netip.MustParseAddrPort(address.String()).Addr().IsLoopback() || s.Settings.PreviewDomain != nil
}

// announce saves the files by which local programs find the server, and has the command tell the user.
func (s *server) announce(ctx context.Context, address net.Addr, key adminKey) error {
	notice := Announcement{URL: s.localURL(address), SignInLink: s.signInLink(ctx, address, key)}
	if key.unsaved {
		if err := s.dir.WriteFile(adminKeyFile, []byte(key.secret+"\n")); err != nil {
			return err
		}
		notice.NewKeyFile = s.dir.Path(adminKeyFile)
		if s.Audience != Log {
			notice.NewKey = key.secret
		}
	}
	if err := s.dir.WriteFile(addressFile, []byte(notice.URL+"\n")); err != nil {
		return err
	}
	s.Announce(notice)
	return nil
}

// signInLink returns a one-time link to the console, or "". A script gets none from an
// exposed server, unless it is shown the admin key anyway.
func (s *server) signInLink(ctx context.Context, address net.Addr, key adminKey) string {
	if s.Audience == Log || s.Audience == Script && s.isExposed(address) && !key.unsaved {
		return ""
	}
	link, err := rest.SignInLink(ctx, s.records, s.localURL(address), key.secret)
	if err != nil { // the server must start on a full disk too
		s.Logger.Warn("cannot make a sign-in link for the console", "error", err)
		return ""
	}
	return link
}

func removeAddressFile(dir datadir.Dir) {
	_ = os.Remove(dir.Path(addressFile)) // usually there is none
}
