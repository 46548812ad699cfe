package wire

import (
	"io"
	"time"

	"github.com/hashicorp/yamux"
)

// MuxConfig returns the multiplexer settings that both ends use.
func MuxConfig() *yamux.Config {
	return &yamux.Config{
		AcceptBacklog:          64,
		KeepAliveInterval:      time.Minute, // unused, but must be positive
		ConnectionWriteTimeout: time.Minute,
		MaxStreamWindowSize:    512 << 10,
		StreamCloseTimeout:     time.Minute,
		StreamOpenTimeout:      time.Minute,
		LogOutput:              io.Discard,
	}
}
