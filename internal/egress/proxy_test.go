package egress

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/agent-spaces/spaces/internal/wire"
)

// A peer is a program or a server, at one end of the proxy.
type peer struct {
	*testing.T
	*bufio.Reader
	io.Writer
}

func (p peer) says(text string) {
	p.Helper()
	if _, err := io.WriteString(p.Writer, text); err != nil {
		p.Error(err)
	}
}

func (p peer) hears(want string) {
	p.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(p.Reader, got); string(got) != want {
		p.Fatalf("heard %q, %v; want %q", got, err, want)
	}
}

func (p peer) request() *http.Request {
	p.Helper()
	request, err := http.ReadRequest(p.Reader)
	if err != nil {
		p.Fatal(err)
	}
	return request
}

func (p peer) response(status int) (header http.Header, body string) {
	p.Helper()
	response, err := http.ReadResponse(p.Reader, nil)
	if err != nil || response.StatusCode != status {
		p.Fatalf("got %+v, %v; want status %d", response, err, status)
	}
	defer response.Body.Close()
	all, err := io.ReadAll(response.Body)
	if err != nil {
		p.Fatal(err)
	}
	return response.Header, string(all)
}

// An exchange is a program's connection to the proxy, in a bubble of fake time.
type exchange struct {
	program   peer
	halfClose func()
	servers   chan peer
}

func throughProxy(t *testing.T, test func(*testing.T, exchange)) {
	synctest.Test(t, func(t *testing.T) {
		servers := make(chan peer, 1)
		w := &world{names: map[string]string{"one.test.": "93.184.0.1"}}
		w.listening = map[string]func() (net.Conn, error){"93.184.0.1:80": func() (net.Conn, error) {
			ours, theirs := net.Pipe()
			servers <- peer{t, bufio.NewReader(theirs), theirs}
			return ours, nil
		}}
		gate := gateOf(w.dialer(Config{}, httpproxy.Config{}), rulesOf(t, "one.test", ""))
		host, guest := net.Pipe()
		defer guest.Close()
		go func() { _, _ = gate.serveProxy(t.Context(), wire.Request{}, wire.NewStream(host, wire.MaxReply)) }()
		stream := wire.NewStream(guest, wire.MaxReply)
		program := peer{t, bufio.NewReader(stream.Reader()), stream.Writer(wire.KindData)}
		test(t, exchange{program, func() { _ = stream.Send(wire.KindEnd, nil) }, servers})
	})
}

const get = "GET http://one.test/ HTTP/1.1\r\nHost: one.test\r\n"

func TestAnUpgradeBecomesATunnel(t *testing.T) {
	const upgrade = "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
	throughProxy(t, func(t *testing.T, e exchange) {
		e.program.says(get + upgrade + "early ")
		server := <-e.servers
		header := server.request().Header
		if header.Get("Upgrade") != "websocket" || strings.Join(header.Values("Connection"), ",") != "Upgrade" {
			t.Errorf("the server got %v", header)
		}
		server.says("HTTP/1.1 101 Switching Protocols\r\n" + upgrade + "greeting")
		if header, _ := e.program.response(http.StatusSwitchingProtocols); header.Get("Upgrade") != "websocket" {
			t.Errorf("the program got %v", header)
		}
		e.program.hears("greeting")
		server.hears("early ")
		go e.program.says("ping")
		server.hears("ping")
		synctest.Wait()
		e.halfClose()
		time.Sleep(time.Hour)
		server.says("pong")
		e.program.hears("pong")
	})
}

func TestAProgramThatExpects100ContinueGetsItAndMaySendAgain(t *testing.T) {
	throughProxy(t, func(t *testing.T, e exchange) {
		for range 2 {
			e.program.says(
				"PUT http://one.test/ HTTP/1.1\r\nHost: one.test\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n")
			e.program.response(http.StatusContinue)
			server := <-e.servers
			request := server.request()
			e.program.says("data")
			if body, err := io.ReadAll(request.Body); string(body) != "data" || request.Header.Get("Expect") != "" {
				t.Errorf("the server got %v and %q, %v", request.Header, body, err)
			}
			server.says("HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
			e.program.response(http.StatusCreated)
		}
		e.program.says(
			"PUT http://two.test/ HTTP/1.1\r\nHost: one.test\r\nExpect: 100-continue\r\nContent-Length: 4\r\n\r\n")
		e.program.response(http.StatusForbidden)
	})
}

func TestAProgramThatLeavesGivesItsConnectionBack(t *testing.T) {
	throughProxy(t, func(t *testing.T, e exchange) {
		e.program.says(get + "\r\n")
		server := <-e.servers
		server.request()
		time.Sleep(time.Minute)
		left := time.Now()
		e.halfClose()
		_, _ = io.Copy(io.Discard, server.Reader)
		if time.Since(left) != orphanedReadTimeout {
			t.Errorf("the connection was held for %v", time.Since(left))
		}
	})
}

func TestAProgramThatHalfClosesGetsALongAnswer(t *testing.T) {
	throughProxy(t, func(t *testing.T, e exchange) {
		e.program.says(get + "\r\n")
		e.halfClose()
		go func() {
			server := <-e.servers
			server.request()
			for _, piece := range []string{"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\n", "a", "b", "c"} {
				time.Sleep(orphanedReadTimeout - time.Second)
				server.says(piece)
			}
		}()
		if _, body := e.program.response(http.StatusOK); body != "abc" {
			t.Errorf("got %q", body)
		}
	})
}
