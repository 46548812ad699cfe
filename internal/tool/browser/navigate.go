package browser

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"

	"github.com/agent-spaces/spaces/protocol"
)

// Navigate opens an address as a person would type it, or the page before if that is "back".
func (b Browser) Navigate(ctx context.Context, address string) (Report, error) {
	if strings.EqualFold(strings.TrimSpace(address), "back") {
		v := &visit{}
		return b.visit(ctx, v, v.back)
	}
	address, err := complete(strings.TrimSpace(address))
	if err != nil {
		return Report{}, err
	}
	v := &visit{replaceable: true}
	return b.visit(ctx, v, func(ctx context.Context) (Report, error) {
		arrival, cancel := context.WithDeadline(v.tab.life, v.deadline)
		defer cancel()
		// A page that cannot load is replaced by one that says so, which read reports.
		if err := tell(arrival, v.tab.session, page.Navigate, page.NavigateParams{URL: address}); errors.Is(err, context.DeadlineExceeded) {
			return Report{}, v.giveUp()
		} else if err != nil {
			return Report{}, v.tab.explain(err)
		}
		return v.report(ctx, "")
	})
}

// back closes a tab that has no page before this one, unless it is the only tab.
func (v *visit) back(ctx context.Context) (Report, error) {
	history, err := ask(v.tab.life, v.tab.session, page.GetNavigationHistory, cdp.Empty{})
	if err != nil {
		return Report{}, err
	}
	tabs, err := v.tabs(ctx)
	switch before := history.CurrentIndex - 1; {
	case err != nil:
	case before >= 0 && before < int64(len(history.Entries)) && history.Entries[before] != nil:
		err = tell(v.tab.life, v.tab.session, page.NavigateToHistoryEntry, page.NavigateToHistoryEntryParams{EntryID: history.Entries[before].ID})
	case len(tabs) > 1:
		err = v.closeTab(ctx, v.tab.target)
		v.tab.end(errClosed)
	default:
		err = errors.New("there is no earlier page")
	}
	if err != nil {
		return Report{}, err
	}
	return v.report(ctx, "")
}

// complete returns the URL that an address stands for.
func complete(address string) (string, error) {
	first := address[:strings.IndexAny(address+"/", "/?#")]
	scheme, rest, hasColon := strings.Cut(first, ":")
	hasPort := rest != "" && '0' <= rest[0] && rest[0] <= '9'
	isFile := first == "" || first == "." || first == ".." || !hasColon && first != "localhost" && slices.Contains([]string{"", ".html", ".htm", ".svg"}, path.Ext(first))
	switch {
	case address == blank, slices.Contains([]string{"http", "https", "file"}, strings.ToLower(scheme)) && hasColon:
		return address, nil
	case hasColon && !hasPort && !strings.HasPrefix(first, "["):
		return "", fmt.Errorf("cannot open a %.20q URL; give one that starts with http://, https:// or file://", scheme)
	case isFile:
		return (&url.URL{Scheme: "file", Path: inWorkspace(address)}).String(), nil
	}
	if parsed, err := url.Parse("//" + first); err == nil && isLocal(parsed.Hostname()) {
		return "http://" + address, nil
	}
	return "https://" + address, nil
}

// inWorkspace completes a path in the space. It is never opened on the host.
func inWorkspace(name string) string {
	if path.IsAbs(name) {
		return name
	}
	if absolute, err := protocol.CleanPath(name); err == nil { // which knows ~
		return absolute
	}
	return path.Join("/workspace", name)
}

func isLocal(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.HasSuffix("."+host, ".localhost") || err == nil && (address.IsLoopback() || address.IsUnspecified())
}
