package capability

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agent-spaces/spaces/internal/config"
)

const (
	// maxMessageBytes is well above a result's limit, since a message beyond it ends the connection.
	maxMessageBytes = 4 * MaxResultBytes
	// farewell is how long a server gets for each step of leaving.
	farewell    = time.Second
	stderrBytes = 2 << 10
)

// inherited are all that a server gets of this process's variables.
var inherited = []string{"HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"}

// A link is the way to one start of an MCP server.
type link struct {
	transport mcp.Transport
	session   *mcp.ClientSession

	// The rest is for a server that is a process.
	command       *exec.Cmd
	stdin, stdout *os.File
	exited        chan struct{}
	mu            sync.Mutex
	tail          []byte
}

func openLink(ctx context.Context, server config.MCPServer) (*link, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	server, err := expand(server)
	if err != nil {
		return nil, err
	}
	if server.URL == "" {
		return startProcess(ctx, server)
	}
	endpoint, err := url.Parse(server.URL)
	if err != nil {
		return nil, errors.New("its url is not one")
	}
	client := &http.Client{Transport: withHeaders{endpoint, server.Headers}}
	return &link{transport: &mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: client, MaxEventSize: maxMessageBytes}}, nil
}

type withHeaders struct {
	endpoint *url.URL
	headers  map[string]string
}

func (w withHeaders) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != w.endpoint.Scheme || request.URL.Host != w.endpoint.Host {
		return nil, errors.New("it redirects to another host, which must not get its headers; correct its url")
	}
	request = request.Clone(request.Context())
	for name, value := range w.headers {
		request.Header.Set(name, value)
	}
	return http.DefaultTransport.RoundTrip(request)
}

func startProcess(ctx context.Context, server config.MCPServer) (*link, error) {
	l := &link{command: exec.Command(server.Command, server.Args...), exited: make(chan struct{})} //nolint:noctx // close ends it
	l.command.Dir, l.command.Env, l.command.SysProcAttr = server.Cwd, []string{}, serverAttributes()
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			l.command.Env = append(l.command.Env, name+"="+value)
		}
	}
	for name, value := range server.Env {
		l.command.Env = append(l.command.Env, name+"="+value)
	}
	// Pipes of our own, since Wait would close exec's with the last answer unread.
	theirIn, stdin, inErr := os.Pipe()
	stdout, theirOut, outErr := os.Pipe()
	defer theirIn.Close()
	defer theirOut.Close()
	l.stdin, l.stdout = stdin, stdout
	l.command.Stdin, l.command.Stdout, l.command.Stderr, l.command.WaitDelay = theirIn, theirOut, l, farewell/10
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = l.start()
	}
	if err != nil {
		_, _ = stdin.Close(), stdout.Close()
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = stdin.Close() }) // which also ends a write that it does not read
	l.transport = &mcp.IOTransport{Reader: stdout, Writer: stdin, MaxLineLength: maxMessageBytes}
	return l, nil
}

func (l *link) start() error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the signal for a parent's death follows the thread
		defer runtime.UnlockOSThread()
		err := l.command.Start()
		if started <- err; err == nil {
			_ = l.command.Wait() // ProcessState tells how it ended
			l.signal(syscall.SIGKILL)
			close(l.exited)
		}
	}()
	return <-started
}

// signal reaches the server's children too, as npx has.
func (l *link) signal(signal syscall.Signal) { _ = syscall.Kill(-l.command.Process.Pid, signal) }

func (l *link) exitsWithin(patience time.Duration) bool {
	select {
	case <-l.exited:
		return true
	case <-time.After(patience):
		return false
	}
}

// Write keeps the end of the server's stderr.
func (l *link) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tail = append(l.tail, data...); len(l.tail) > stderrBytes {
		// From a line's start, since part of a secret would not be known for one.
		_, rest, _ := strings.Cut(string(l.tail[len(l.tail)-stderrBytes:]), "\n")
		l.tail = []byte(rest)
	}
	return len(data), nil
}

func (l *link) stderr() string {
	if l == nil {
		return ""
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.TrimSpace(string(l.tail))
}

// explain gives the exit of a process in place of its symptom.
func (l *link) explain(err error) error {
	if l.command != nil && l.exitsWithin(farewell/4) {
		return fmt.Errorf("it ended with %s", l.command.ProcessState)
	}
	return err
}

// close returns once no process is left. It waits only so long for a remote server.
func (l *link) close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if l.session != nil {
			_ = l.session.Close() // its error is that of the death
		}
	}()
	if l.command != nil {
		_ = l.stdin.Close()
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			if !l.exitsWithin(farewell) {
				l.signal(signal)
			}
		}
		<-l.exited
		_ = l.stdout.Close()
	}
	select {
	case <-closed:
	case <-time.After(farewell):
	}
}
