package wire

// Dial takes a Target with a port of the space's loopback. An item says that
// the connection is made, and the call is then spliced to it.
const Dial Method = "dial"

// NotListening is the reason why a Dial fails when no program takes the connection.
const NotListening Reason = "not-listening"

// MaxDials is the most connections that the host has open to one space's ports.
const MaxDials = 128

// MaxUnclosed is the most calls that the host may have closed, and a guest not, for
// the host to open another. The multiplexer takes data for each, for a minute.
const MaxUnclosed = MaxDials + 64
