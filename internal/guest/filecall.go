//go:build linux

package guest

import (
	"io"

	"github.com/agent-spaces/spaces/internal/guest/account"
	"github.com/agent-spaces/spaces/internal/wire"
)

// fileThreads bounds the file calls that have a user's rights at once. Each holds a thread, which the runtime
// keeps for good. In a container those count against the process limit, past which the runtime aborts.
var fileThreads = make(chan struct{}, wire.GuestThreads/2)

// A fileCall has its user's rights from begin to end, but gives its thread back while it waits for the host.
// Only one goroutine may use it.
type fileCall struct {
	// user is nil without sudo.
	user   *account.Account
	leave  func()
	stream *wire.Stream
	in     io.Reader
	out    io.Writer
}

func (c *fileCall) begin() (err error) {
	if c.user == nil {
		return nil
	}
	fileThreads <- struct{}{}
	if c.leave, err = c.user.Enter(); err != nil {
		<-fileThreads
	}
	return err
}

func (c *fileCall) end() {
	if c.user != nil {
		c.leave()
		<-fileThreads
	}
}

func (c *fileCall) resume() {
	if err := c.begin(); err != nil {
		panic(err) // even the call's cleaning up must not run with the guest's rights
	}
}

func (c *fileCall) Read(p []byte) (int, error) {
	c.end()
	defer c.resume()
	return c.in.Read(p)
}

func (c *fileCall) Write(p []byte) (int, error) {
	c.end()
	defer c.resume()
	return c.out.Write(p)
}

func (c *fileCall) announce(info wire.FileInfo) error {
	c.end()
	defer c.resume()
	return c.stream.SendJSON(wire.KindItem, info)
}
