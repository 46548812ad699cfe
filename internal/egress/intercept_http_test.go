package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// openTLS returns a program that has an HTTP/1 connection to api.test.
func (s *secretSite) openTLS() peer {
	conn := tls.Client(must(s.dial(s.Context(), "", "api.test:443")),
		&tls.Config{ServerName: "api.test", RootCAs: poolOf(s.ours)})
	return peer{s.T, bufio.NewReader(conn), conn}
}

func TestAPathArrivesAsItWasWritten(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.RequestURI) })
	program := s.openTLS()
	for _, path := range []string{"/group%2Fproject/a|b?c|d", "/é/{x}^", "//twice", "/?"} {
		program.says("GET " + path + " HTTP/1.1\r\nHost: api.test\r\n\r\n")
		if _, got := program.response(http.StatusOK); got != path {
			t.Errorf("%s arrived as %s", path, got)
		}
	}
}

func TestARequestWithNoHostIsForTheDialledOne(t *testing.T) {
	s := newSecretSite(t, reveal)
	program := s.openTLS()
	program.says("GET / HTTP/1.0\r\nAuthorization: " + placeholder + "\r\n\r\n")
	if _, got := program.response(http.StatusOK); got != token {
		t.Errorf("got %q", got)
	}
}

func TestNoUpgradeToHTTP2EscapesTheProxy(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header["Upgrade"], r.Header["Connection"])
	})
	for _, way := range everyWay[:2] {
		for _, url := range []string{"https://api.test", "http://vouched.test"} {
			got := s.do(s.client(way), s.request(url, "Connection", "Upgrade", "Upgrade", "other, H2C"))
			if strings.Contains(strings.ToLower(got.body), "h2c") || strings.Contains(got.body, "Upgrade") {
				t.Errorf("%+v: %s got %s", way, url, got.body)
			}
		}
	}
}

func TestAClientIsNotOfferedHTTP2IfItsServerLacksIt(t *testing.T) {
	const streams = 2 * maxServerConns
	s := newSecretSite(t, nil)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*must(s.public.issue("api.test"))}}
	server.StartTLS()
	defer server.Close()
	s.world.listening["93.184.0.1:443"] = dialerOf(server)
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	client := s.client(way{http2: true})
	for i := range streams {
		response, err := client.Do(s.request("https://api.test").WithContext(ctx))
		if err != nil {
			t.Fatalf("with %d streams open: %v", i, err)
		}
		defer response.Body.Close()
	}
}

func TestARequestThatWasNotSentNeverSucceeds(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusCreated) })
	for range maxExchanges {
		s.gate.exchanges <- struct{}{}
	}
	program := s.openTLS()
	program.says("DELETE / HTTP/1.1\r\nHost: api.test\r\n\r\n")
	_ = program.Writer.(*tls.Conn).CloseWrite()
	if got, _ := io.ReadAll(program); len(got) > 0 {
		t.Errorf("got %q", got)
	}
}

func TestOnlySoManyRequestsMayWait(t *testing.T) {
	const perClient = maxStreams / 2
	s := newSecretSite(t, reveal)
	for range maxExchanges {
		s.gate.exchanges <- struct{}{}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	s.gate.waiting.Store(maxWaiting - perClient)
	client, ended := s.client(way{http2: true}), make(chan error, perClient+1)
	var requests sync.WaitGroup
	defer requests.Wait()
	for range perClient + 1 {
		requests.Go(func() {
			_, err := client.Do(s.request("https://api.test").WithContext(ctx)) //nolint:bodyclose // there is none
			ended <- err
		})
	}
	if err := <-ended; err == nil || ctx.Err() != nil {
		t.Errorf("the request past the limit got %v", err)
	}
	cancel()
}

func TestAReplyGainsNoTypeAfterAnInterimOne(t *testing.T) {
	s := newSecretSite(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusEarlyHints)
		w.Header()["Content-Type"] = nil
		fmt.Fprint(w, "<html>")
	})
	for _, way := range everyWay {
		client := s.client(way)
		for range 20 { // a type is guessed only if the body is written before the head is flushed
			if got := s.do(client, s.request("https://api.test")); got.Header["Content-Type"] != nil {
				t.Fatalf("%+v: got %v", way, got.Header)
			}
		}
	}
}

func TestAnEarlyAnswerReachesAClientThatSendsEverythingFirst(t *testing.T) {
	const size = 32 << 20
	s := newSecretSite(t, func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 401 Unauthorized\r\nContent-Length: 2\r\n\r\nno")
		_, _ = io.Copy(io.Discard, conn)
	})
	program := s.openTLS()
	program.says(fmt.Sprintf("PUT / HTTP/1.1\r\nHost: api.test\r\nContent-Length: %d\r\n\r\n", size))
	_, _ = program.Peek(1)
	program.says(strings.Repeat("x", size))
	if _, got := program.response(http.StatusUnauthorized); got != "no" {
		t.Errorf("got %q", got)
	}
}
