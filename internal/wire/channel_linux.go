package wire

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// A process of the native backend starts with its channel and its own executable open.
const (
	ChannelFD = 3
	ProgramFD = 4
	// ProgramLink leads to that executable from a proc filesystem.
	ProgramLink = "/self/fd/4"
)

// TemplateProc is where a template has its proc filesystem, which each guest's own then covers. Linux lets a guest
// mount one only if it has another in full view. At /proc, Go's runtime would read the mount table as it starts.
const TemplateProc = "/proc/template"

// Vfork holds the clone flags that Go uses for every process but one in a new user namespace. For that it
// copies the whole address space, so that the child can wait for its id maps. Our processes need no maps until
// their first message, so we ask for vfork and write the maps after the exec.
const Vfork = unix.CLONE_VFORK | unix.CLONE_VM

// maxFiles is the kernel's limit on the descriptors of one message.
const maxFiles = 253

// A Channel carries JSON messages with open files attached, over a
// SOCK_SEQPACKET socket. The kernel bounds a message by the socket's buffer.
type Channel struct{ *os.File }

// NewChannel returns a channel, and the file for its other end.
func NewChannel() (ours Channel, theirs *os.File, err error) {
	ours.File, theirs, err = Socketpair(unix.SOCK_SEQPACKET)
	return ours, theirs, err
}

// Socketpair returns connected sockets, of which ours takes deadlines and theirs blocks.
func Socketpair(kind int) (ours, theirs *os.File, err error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, kind|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	return Pollable(ends[0]), os.NewFile(uintptr(ends[1]), "socket"), nil
}

// Pollable returns a file that takes deadlines, and needs no thread to wait on.
func Pollable(fd int) *os.File {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_NONBLOCK) // it fails only for a closed descriptor
	return os.NewFile(uintptr(fd), "stream")
}

// CloseFiles closes files, of which any may be nil or closed already.
func CloseFiles(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}

// Send sends one message. The caller keeps its files.
func (c Channel) Send(message any, files ...*os.File) error {
	payload, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return SendFiles(c.File, payload, files...)
}

// SendFiles writes a short payload to a Unix socket, with files attached.
func SendFiles(socket *os.File, payload []byte, files ...*os.File) error {
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = unix.UnixRights(fds...)
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	waitErr := raw.Write(func(fd uintptr) bool {
		for err = unix.EINTR; errors.Is(err, unix.EINTR); {
			err = unix.Sendmsg(int(fd), payload, rights, nil, unix.MSG_NOSIGNAL)
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return cmp.Or(waitErr, err)
}

// Receive waits for one message, and returns io.EOF once the other end has closed.
func (c Channel) Receive(message any) (files []*os.File, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return nil, err
	}
	var payload []byte
	waitErr := raw.Read(func(fd uintptr) bool {
		// If the other end closed with messages unread, Linux reports ECONNRESET once, ahead of what that end had sent.
		for err = unix.EINTR; errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNRESET); {
			payload, files, err = receive(int(fd))
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	err = cmp.Or(waitErr, err)
	if err == nil {
		err = json.Unmarshal(payload, message)
	}
	if err != nil {
		CloseFiles(files...)
		return nil, err
	}
	return files, nil
}

// receive asks for the message's size first, so that a waiting channel holds no buffer.
func receive(fd int) (payload []byte, files []*os.File, err error) {
	size, _, err := unix.Recvfrom(fd, nil, unix.MSG_PEEK|unix.MSG_TRUNC)
	if err != nil || size == 0 {
		return nil, nil, cmp.Or(err, io.EOF)
	}
	payload, control := make([]byte, size), make([]byte, unix.CmsgSpace(4*maxFiles))
	_, controlSize, flags, _, err := unix.Recvmsg(fd, payload, control, unix.MSG_CMSG_CLOEXEC)
	if err != nil {
		return nil, nil, err
	}
	attachments, err := unix.ParseSocketControlMessage(control[:controlSize])
	for _, attachment := range attachments {
		fds, _ := unix.ParseUnixRights(&attachment) // no other kind is turned on
		for _, received := range fds {
			files = append(files, os.NewFile(uintptr(received), "received"))
		}
	}
	if flags&unix.MSG_CTRUNC != 0 {
		err = unix.EMFILE
	}
	return payload, files, err
}

// A reply answers a message. It keeps an error's number, by which the host explains a refusal.
type reply struct {
	Failure *Error     `json:",omitempty"`
	Errno   unix.Errno `json:",omitempty"`
}

func (o reply) Error() string   { return o.Failure.Message }
func (o reply) Unwrap() []error { return []error{o.Failure, o.Errno} }

// Reply answers a message with an error, or with none and any files.
func (c Channel) Reply(err error, files ...*os.File) error {
	if err == nil {
		return SendFiles(c.File, []byte("{}"), files...)
	}
	answer := reply{Failure: &Error{Reason: Invalid, Message: err.Error()}}
	errors.As(err, &answer.Failure)
	errors.As(err, &answer.Errno)
	return c.Send(answer)
}

// Await returns what the other end gave to Reply.
func (c Channel) Await() ([]*os.File, error) {
	var answer reply
	files, err := c.Receive(&answer)
	if err == nil && answer.Failure != nil {
		CloseFiles(files...)
		return nil, answer
	}
	return files, err
}

// FDPath returns a path by which this process reaches an open file.
func FDPath(file *os.File) string { return "/proc/self/fd/" + strconv.Itoa(int(file.Fd())) }

// InheritedChannel returns the channel that this process was started with.
func InheritedChannel() Channel {
	unix.CloseOnExec(ChannelFD)
	unix.CloseOnExec(ProgramFD)
	return Channel{File: os.NewFile(ChannelFD, "channel")}
}
