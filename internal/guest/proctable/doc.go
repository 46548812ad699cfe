// Package proctable is the guest's table of commands and background processes, with their terminals and
// output. Each entry is a Job. The table is in the guest so that it works on every backend. It knows nothing
// of connections, so in a container it outlives the server.
//
// A background process's output goes to a ring buffer, and a reader is only an offset in that. So no reader
// can block the process or cost more than one chunk, and any can resume. Its stdout and stderr share one pipe,
// which keeps their order, needs one offset, and matches a terminal; one that asks has a second ring for
// stderr. A ring holds bytes, and the host cuts them into characters, so offsets stay exact and a WebSocket
// gets the bytes as they are.
package proctable
