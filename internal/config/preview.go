package config

import (
	"errors"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
)

// parsePreviewDomain returns an origin as a browser writes it: in lower case, and without a default port.
func parsePreviewDomain(text string) (*url.URL, error) {
	invalid := errors.New("want a domain, with a scheme and a port if need be, such as https://preview.example.com")
	text = strings.ToLower(text)
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	given, err := url.Parse(strings.Replace(text, "://*.", "://", 1))
	if err != nil {
		return nil, invalid
	}
	defaultPort, known := map[string]string{"http": "80", "https": "443"}[given.Scheme]
	host := strings.TrimSuffix(given.Hostname(), ".")
	_, notAddress := netip.ParseAddr(host)
	if !known || notAddress == nil || given.User != nil || given.RequestURI() != "/" || given.Fragment != "" {
		return nil, invalid
	}
	for label := range strings.SplitSeq(host, ".") {
		if label == "" || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
			return nil, invalid
		}
	}
	if port := given.Port(); port != "" && port != defaultPort {
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return nil, invalid
		}
		host += ":" + port
	}
	return &url.URL{Scheme: given.Scheme, Host: host}, nil
}
