package egress

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"testing"
)

// echo sends a request's credentials back in every place that a response has.
func echo(w http.ResponseWriter, r *http.Request) {
	said := r.Header.Get("Authorization")
	w.Header().Set("X-Echo", said)
	w.WriteHeader(http.StatusEarlyHints)
	w.Header().Set("Content-Type", "application/problem+json")
	w.Header().Set("Trailer", "X-Last")
	var body io.Writer = w
	if r.Header.Get("Accept-Encoding") == "gzip" {
		w.Header().Set("Content-Encoding", "gzip")
		compressed := gzip.NewWriter(w)
		defer compressed.Close()
		body = compressed
	}
	_ = json.NewEncoder(body).Encode([]string{said, r.URL.RawQuery})
	w.Header().Set("X-Last", said)
}

func TestAnEchoedValueBecomesItsPlaceholder(t *testing.T) {
	s := newSecretSite(t, echo)
	for _, way := range everyWay {
		for _, site := range []string{"https://api.test", "http://vouched.test"} {
			for _, encodings := range []string{"", "br", "br, gzip"} {
				for _, basic := range []bool{false, true} {
					request := s.request(site+"/?key="+placeholder, "Accept-Encoding", encodings)
					if basic {
						request.SetBasicAuth("x", placeholder)
					}
					said := request.Header.Get("Authorization")
					trace := &httptrace.ClientTrace{Got1xxResponse: func(_ int, header textproto.MIMEHeader) error {
						if header.Get("X-Echo") != said {
							t.Errorf("%+v: the early hints are %v", way, header)
						}
						return nil
					}}
					got := s.do(s.client(way), request.WithContext(httptrace.WithClientTrace(t.Context(), trace)))
					if got.body != fmt.Sprintf("[%q,%q]\n", said, "key="+placeholder) || got.Header.Get("X-Echo") != said ||
						got.Trailer.Get("X-Last") != said || got.Header.Get("Content-Encoding") != "" {
						t.Errorf("%+v, %s, %q: got %v %s %v", way, site, encodings, got.Header, got.body, got.Trailer)
					}
				}
			}
		}
	}
}

func TestAMalformedOrUnreadableEchoIsNotPassedOn(t *testing.T) {
	const value = "plain-Value-0123456789"
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, r.URL.Query().Get("say"))
	})
	s.set(Secret{Name: "token", Value: value, Hosts: []string{"vouched.test"}})
	for say, want := range map[string]string{
		"@\r\n\r\n":                         "malformed",
		"HTTP/1.1 200 @\r\n\r\n":            "200",
		"HTTP/1.1 200 OK\r\n@: a\r\n\r\nhi": "hi",
		"HTTP/1.1 200 OK\r\n\r\nno type @":  "no type " + placeholder,
		"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Length: 22\r\n\r\n@":   placeholder,
		"HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nContent-Encoding: br\r\n\r\n@": `encoding "br"`,
		"HTTP/1.1 206 OK\r\nContent-Encoding: gzip\r\n\r\n@":                           "a range",
		"HTTP/1.1 200 OK\r\nContent-Encoding: @\r\n\r\n@":                              "encoding",
	} {
		for _, way := range everyWay[:2] {
			query := strings.ReplaceAll(escapeQuery(say), "%40", placeholder)
			got := s.do(s.client(way), s.request("http://vouched.test/?say="+query))
			all := fmt.Sprint(got.Status, got.Header, got.body)
			if !strings.Contains(all, want) || strings.Contains(strings.ToLower(all), strings.ToLower(value)) {
				t.Errorf("%+v, %q: got %s", way, say, all)
			}
		}
	}
}

func TestADownloadKeepsItsBytesLengthAndEncoding(t *testing.T) {
	content := strings.Repeat("\x00\x01"+token, 10_000)
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header()["Content-Type"], w.Header()["Content-Encoding"] = r.Header["Accept"], []string{"br"}
		w.Header().Set("Content-Length", fmt.Sprint(len(content)))
		fmt.Fprint(w, content)
	})
	for _, way := range everyWay {
		got := s.do(s.client(way), s.request("https://api.test", "Accept", "application/zip"))
		if got.body != content || got.ContentLength != int64(len(content)) || got.Header.Get("Content-Encoding") != "br" {
			t.Errorf("%+v: got %d bytes, with %v", way, len(got.body), got.Header)
		}
		head := s.request("https://api.test", "Accept", "text/plain")
		head.Method = http.MethodHead
		if got := s.do(s.client(way), head); got.ContentLength != int64(len(content)) {
			t.Errorf("%+v: HEAD got %v", way, got.Header)
		}
	}
}

func TestALongTextIsRedactedToItsEndOrFails(t *testing.T) {
	line := strings.Repeat("text ", 2000)
	const lines = 3 * readAheadAfter / 10_000
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Trailer", "X-Last")
		fmt.Fprint(w, strings.Repeat(line+token, lines))
		w.Header().Set("X-Last", token)
		if r.URL.Path == "/cut" {
			panic(http.ErrAbortHandler)
		}
	})
	for _, way := range everyWay {
		got := s.do(s.client(way), s.request("https://api.test"))
		if got.body != strings.Repeat(line+placeholder, lines) || got.Trailer.Get("X-Last") != placeholder {
			t.Errorf("%+v: got %d bytes, and %v", way, len(got.body), got.Trailer)
		}
		response, err := s.client(way).Do(s.request("https://api.test/cut"))
		if err == nil {
			_, err = io.Copy(io.Discard, response.Body)
			_ = response.Body.Close()
		}
		if err == nil {
			t.Errorf("%+v: a reply that was cut off passed for whole", way)
		}
	}
}

func TestACutOffReplyDoesNotPassForWhole(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		fmt.Fprint(w, "half of "+token[:10])
	})
	for _, way := range everyWay {
		for _, url := range []string{"https://api.test", "http://vouched.test"} {
			response, err := s.client(way).Do(s.request(url))
			var body []byte
			if err == nil {
				body, err = io.ReadAll(response.Body)
				_ = response.Body.Close()
			}
			if err == nil || !strings.HasPrefix("half of ", string(body)) {
				t.Errorf("%+v, %s: got %q, %v", way, url, body, err)
			}
		}
	}
}
