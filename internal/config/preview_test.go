package config

import "testing"

func TestThePreviewDomainIsAnOrigin(t *testing.T) {
	for text, want := range map[string]string{
		"Preview.Example.com":         "http://preview.example.com",
		"https://*.example.com.:443/": "https://example.com", "p.test:8080": "http://p.test:8080",
		"ftp://p.test": "", "127.0.0.1": "", "[::1]:80": "", "p.test/path": "",
		"p.test?a": "", "me@p.test": "", "p..test": "", "p.test:0": "", "https://": "",
	} {
		got, err := parsePreviewDomain(text)
		if (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%s: got %v, %v, want %q", text, got, err, want)
		}
	}
}
