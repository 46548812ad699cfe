package cli

import (
	"cmp"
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
	"syscall"

	"golang.org/x/term"

	"github.com/agent-spaces/spaces/internal/config"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/server/rest"
	"github.com/agent-spaces/spaces/internal/store"
)

// The SDKs find a local server by these files in its data directory. They send
// the key to that address alone, which is there only while the server runs.
const (
	adminKeyFile = "admin.key"
	addressFile  = "server.url"
)

type adminKey struct {
	secret string
	// unsaved is set for a key that this start has made.
	unsaved bool
}

func loadAdminKey(dir datadir.Dir, log *slog.Logger) (adminKey, error) {
	given, err := config.LoadCredentials(config.APIKeyVariable, config.BaseURLVariable)
	if err != nil {
		return adminKey{}, badInput{err}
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
func (a *app) localURL(address net.Addr) string {
	at := netip.MustParseAddrPort(address.String())
	if at.Addr().IsUnspecified() {
		at = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), at.Port())
	}
	return a.scheme() + "://" + at.String()
}

// showsSecrets is false for output that may be a log, whose readers must not become admins.
func (a *app) showsSecrets() bool { return a.json || term.IsTerminal(syscall.Stdout) }

// othersReach reports whether the server is for more than this machine. A preview domain means that a proxy brings others to it.
func (a *app) othersReach(address net.Addr) bool {
	return !netip.MustParseAddrPort(address.String()).Addr().IsLoopback() || a.config.PreviewDomain != nil
}

// signInLink returns a one-time link to the console, or "". Even JSON gets none
// from a server that others can reach, unless it shows the admin key anyway.
func (a *app) signInLink(ctx context.Context, address net.Addr, key adminKey, records *store.Store, log *slog.Logger) string {
	if !a.showsSecrets() || a.othersReach(address) && !key.unsaved && !term.IsTerminal(syscall.Stdout) {
		return ""
	}
	link, err := rest.SignInLink(ctx, records, a.localURL(address), key.secret)
	if err != nil { // the server must start on a full disk too
		log.Warn("cannot make a sign-in link for the console", "error", err)
		return ""
	}
	return link
}

// announce tells the user and local programs how to reach the server.
func (a *app) announce(dir datadir.Dir, url string, key adminKey, signInLink string) error {
	notice := struct {
		URL        string `json:"url"`
		DocsURL    string `json:"docsUrl"`
		ConsoleURL string `json:"consoleUrl"`
		AdminKey   string `json:"adminKey,omitempty"`
	}{URL: url, DocsURL: url + "/v1/docs", ConsoleURL: cmp.Or(signInLink, url+"/")}
	rows := [][]string{{"Listening on", notice.URL}, {"API docs at", notice.DocsURL}}
	if key.unsaved {
		if err := dir.WriteFile(adminKeyFile, []byte(key.secret+"\n")); err != nil {
			return err
		}
		if saved := "saved in " + dir.Path(adminKeyFile); a.showsSecrets() {
			notice.AdminKey = key.secret
			rows = append(rows, []string{"Admin key", key.secret}, []string{"", "shown this once, and " + saved})
		} else {
			rows = append(rows, []string{"Admin key", saved})
		}
	}
	rows = append(rows, []string{"Console at", notice.ConsoleURL}) // last, since scripts may count the lines before it
	if signInLink != "" {
		rows = append(rows, []string{"", fmt.Sprintf("signs in as admin, once, within %.0f minutes", rest.SignInLinkTTL.Minutes())})
	} else {
		rows = append(rows, []string{"", "for a link that signs in, run: spaces console"})
	}
	if err := dir.WriteFile(addressFile, []byte(url+"\n")); err != nil {
		return err
	}
	_ = a.printResult(notice, rows...) // a server needs no reader on its stdout
	return nil
}

func withdrawAddress(dir datadir.Dir) {
	_ = os.Remove(dir.Path(addressFile)) // usually there is none
}
