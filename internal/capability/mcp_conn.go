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
	// exitTimeout is how long a server gets to exit after the end of its input, and again after SIGTERM.
	exitTimeout = time.Second
	stderrBytes = 2 << 10
)

// inheritedEnv are all that a server gets of this process's variables.
var inheritedEnv = []string{"HOME", "LANG", "LOGNAME", "PATH", "SHELL", "TMPDIR", "TZ", "USER"}

// An mcpConn is the connection to one instance of an MCP server.
type mcpConn struct {
	transport mcp.Transport
	session   *mcp.ClientSession

	// The rest is for a server that is a process.
	command       *exec.Cmd
	stdin, stdout *os.File
	exited        chan struct{}
	mu            sync.Mutex
	tail          []byte
}

func openConn(ctx context.Context, server config.MCPServer) (*mcpConn, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	server, err := expandVariables(server)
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
	return &mcpConn{
		transport: &mcp.StreamableClientTransport{
			Endpoint: server.URL, HTTPClient: client, MaxEventSize: maxMessageBytes,
		},
	}, nil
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

func startProcess(ctx context.Context, server config.MCPServer) (*mcpConn, error) {
	//nolint:noctx // close ends it
	c := &mcpConn{command: exec.Command(server.Command, server.Args...), exited: make(chan struct{})}
	c.command.Dir, c.command.Env, c.command.SysProcAttr = server.Cwd, []string{}, serverAttributes()
	for _, name := range inheritedEnv {
		if value, ok := os.LookupEnv(name); ok {
			c.command.Env = append(c.command.Env, name+"="+value)
		}
	}
	for name, value := range server.Env {
		c.command.Env = append(c.command.Env, name+"="+value)
	}
	// Pipes of our own, since Wait would close exec's with the last answer unread.
	theirIn, stdin, inErr := os.Pipe()
	stdout, theirOut, outErr := os.Pipe()
	defer theirIn.Close()
	defer theirOut.Close()
	c.stdin, c.stdout = stdin, stdout
	c.command.Stdin, c.command.Stdout, c.command.Stderr, c.command.WaitDelay = theirIn, theirOut, c, exitTimeout/10
	err := errors.Join(inErr, outErr)
	if err == nil {
		err = c.start()
	}
	if err != nil {
		_, _ = stdin.Close(), stdout.Close()
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = stdin.Close() }) // which also ends a write that it does not read
	c.transport = &mcp.IOTransport{Reader: stdout, Writer: stdin, MaxLineLength: maxMessageBytes}
	return c, nil
}

func (c *mcpConn) start() error {
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // Pdeathsig fires when the starting thread exits, not the process
		defer runtime.UnlockOSThread()
		err := c.command.Start()
		started <- err
		if err == nil {
			_ = c.command.Wait() // ProcessState tells how it ended
			c.signal(syscall.SIGKILL)
			close(c.exited)
		}
	}()
	return <-started
}

// signal goes to the server's process group, since a launcher such as npx has children.
func (c *mcpConn) signal(signal syscall.Signal) { _ = syscall.Kill(-c.command.Process.Pid, signal) }

func (c *mcpConn) exitsWithin(timeout time.Duration) bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(timeout):
		return false
	}
}

// Write keeps the end of the server's stderr.
func (c *mcpConn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tail = append(c.tail, data...)
	if len(c.tail) > stderrBytes {
		// Cut at the start of a line, since half of a secret would not be redacted.
		_, rest, _ := strings.Cut(string(c.tail[len(c.tail)-stderrBytes:]), "\n")
		c.tail = []byte(rest)
	}
	return len(data), nil
}

func (c *mcpConn) stderr() string {
	if c == nil {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.TrimSpace(string(c.tail))
}

// exitError returns the process's exit status if it has exited, since err is then only a symptom.
func (c *mcpConn) exitError(err error) error {
	if c.command != nil && c.exitsWithin(exitTimeout/4) {
		return fmt.Errorf("it ended with %s", c.command.ProcessState)
	}
	return err
}

// close returns once no process is left. It waits only so long for a remote server.
func (c *mcpConn) close() {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		if c.session != nil {
			_ = c.session.Close() // its error is that of the death
		}
	}()
	if c.command != nil {
		_ = c.stdin.Close()
		for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
			if !c.exitsWithin(exitTimeout) {
				c.signal(signal)
			}
		}
		<-c.exited
		_ = c.stdout.Close()
	}
	select {
	case <-closed:
	case <-time.After(exitTimeout):
	}
}
