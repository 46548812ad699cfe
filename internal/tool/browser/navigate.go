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
)

// Navigate opens an address as a person would type it, or the page before if that is "back".
func (b Browser) Navigate(ctx context.Context, address string) (Report, error) {
	if strings.EqualFold(strings.TrimSpace(address), "back") {
		a := &action{}
		return b.do(ctx, a, a.back)
	}
	address, err := b.completeURL(strings.TrimSpace(address))
	if err != nil {
		return Report{}, err
	}
	a := &action{replaceable: true}
	return b.do(ctx, a, func(ctx context.Context) (Report, error) {
		loadCtx, cancel := context.WithDeadline(a.tab.ctx, a.deadline)
		defer cancel()
		// A page that cannot load is replaced by one that says so, which read reports.
		err := execute(loadCtx, a.tab.session, page.Navigate, page.NavigateParams{URL: address})
		if errors.Is(err, context.DeadlineExceeded) {
			return Report{}, a.stopLoading()
		} else if err != nil {
			return Report{}, a.tab.withCause(err)
		}
		return a.report(ctx, "")
	})
}

// back closes a tab that has no page before this one, unless it is the only tab.
func (a *action) back(ctx context.Context) (Report, error) {
	history, err := query(a.tab.ctx, a.tab.session, page.GetNavigationHistory, cdp.Empty{})
	if err != nil {
		return Report{}, err
	}
	tabs, err := a.tabs(ctx)
	before := history.CurrentIndex - 1
	switch {
	case err != nil:
	case before >= 0 && before < int64(len(history.Entries)) && history.Entries[before] != nil:
		err = execute(a.tab.ctx, a.tab.session, page.NavigateToHistoryEntry,
			page.NavigateToHistoryEntryParams{EntryID: history.Entries[before].ID})
	case len(tabs) > 1:
		err = a.closeTab(ctx, a.tab.target)
		a.tab.cancel(errClosed)
	default:
		err = errors.New("there is no earlier page")
	}
	if err != nil {
		return Report{}, err
	}
	return a.report(ctx, "")
}

// completeURL returns the URL that an address stands for.
func (b Browser) completeURL(address string) (string, error) {
	first := address[:strings.IndexAny(address+"/", "/?#")]
	scheme, rest, hasColon := strings.Cut(first, ":")
	hasPort := rest != "" && '0' <= rest[0] && rest[0] <= '9'
	isFile := first == "" || first == "." || first == ".." ||
		!hasColon && first != "localhost" && slices.Contains([]string{"", ".html", ".htm", ".svg"}, path.Ext(first))
	switch {
	case address == blank, slices.Contains([]string{"http", "https", "file"}, strings.ToLower(scheme)) && hasColon:
		return address, nil
	case hasColon && !hasPort && !strings.HasPrefix(first, "["):
		return "", fmt.Errorf("cannot open a %.20q URL; give one that starts with http://, https:// or file://", scheme)
	case isFile:
		return (&url.URL{Scheme: "file", Path: b.Absolute(address)}).String(), nil
	}
	if parsed, err := url.Parse("//" + first); err == nil && isLocal(parsed.Hostname()) {
		return "http://" + address, nil
	}
	return "https://" + address, nil
}

func isLocal(host string) bool {
	address, err := netip.ParseAddr(host)
	return strings.HasSuffix("."+host, ".localhost") || err == nil && (address.IsLoopback() || address.IsUnspecified())
}
