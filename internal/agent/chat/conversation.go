package chat

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/agent/llm"
	"github.com/agent-spaces/spaces/internal/datadir"
	"github.com/agent-spaces/spaces/internal/space"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/internal/tool"
)

const (
	// format is the version of a conversation's file.
	format           = 1
	idPrefix         = "cht_"
	chatsDir         = "chats"
	conversationFile = "conversation.json"
	plotsDir         = "plots"
)

// ErrNotFound means that no conversation has that id.
var ErrNotFound = errors.New("no such conversation")

// A Conversation is a history and its space. Its JSON form is stored, so fields are only ever added.
type Conversation struct {
	Format    int       `json:"format"`
	ID        string    `json:"id"`
	UpdatedAt time.Time `json:"updatedAt"`
	Place     Place     `json:"place"`
	// Hosts are those that the user has said yes to.
	Hosts    []string      `json:"hosts,omitempty"`
	Messages []llm.Message `json:"messages"`

	dir datadir.Dir
	// lock is held from Open, or from the first Save, until Close.
	lock *os.File
}

// A Place says where a conversation's space is, and how to open it again.
type Place struct {
	// Space, Backend, Runtime, Mounts and Secrets describe a space on this machine.
	Space   space.Detached `json:"space,omitzero"`
	Backend string         `json:"backend,omitempty"`
	Runtime string         `json:"runtime,omitempty"`
	Mounts  []Mount        `json:"mounts,omitempty"`
	// Secrets holds each --secret as it was typed, so names and hosts, and no value.
	Secrets []string `json:"secrets,omitempty"`
	// RemoteID is that of a server's space, which is Borrowed if the chat did not make it.
	RemoteID string `json:"remoteId,omitempty"`
	Borrowed bool   `json:"borrowed,omitempty"`
}

// A Mount is a path of the user's that is mounted in the space.
type Mount struct {
	Source   string `json:"source"`
	Target   string `json:"target"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

// New returns a conversation of which nothing is stored until it is saved.
func New(data datadir.Dir) *Conversation {
	id := store.NewID(idPrefix)
	return &Conversation{Format: format, ID: id, dir: datadir.Dir(data.Path(chatsDir, id))}
}

// Open returns a stored conversation, which no other process can open until Close.
func Open(data datadir.Dir, id string) (*Conversation, error) {
	notFound := fmt.Errorf("%w: %.80q; see: spaces chat ls", ErrNotFound, id)
	if !strings.HasPrefix(id, idPrefix) || strings.ContainsAny(id, "/\x00") {
		return nil, notFound
	}
	dir := datadir.Dir(data.Path(chatsDir, id))
	lock, err := dir.Lock("chat")
	switch {
	case errors.Is(err, datadir.ErrLocked):
		return nil, fmt.Errorf("conversation %s is open in another chat; leave that one first", id)
	case errors.Is(err, fs.ErrNotExist):
		return nil, notFound
	case err != nil:
		return nil, err
	}
	c, err := read(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = notFound
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	c.lock, c.Messages = lock, repairHistory(c.Messages)
	return c, nil
}

func read(dir datadir.Dir) (*Conversation, error) {
	text, err := os.ReadFile(dir.Path(conversationFile))
	if err != nil {
		return nil, err
	}
	c := &Conversation{dir: dir}
	err = json.Unmarshal(text, c)
	switch {
	case c.Format > format:
		return nil, fmt.Errorf("%s has format %d, and this release reads up to %d; upgrade spaces",
			dir.Path(conversationFile), c.Format, format)
	case err != nil:
		return nil, fmt.Errorf("%s is damaged: %w", dir.Path(conversationFile), err)
	}
	c.ID = filepath.Base(string(dir))
	return c, nil
}

// List returns the stored conversations, for reading only, with the latest first.
// Its error names those that it had to leave out.
func List(data datadir.Dir) (all []*Conversation, failures error) {
	entries, err := os.ReadDir(data.Path(chatsDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), idPrefix) {
			continue
		}
		if c, err := read(datadir.Dir(data.Path(chatsDir, entry.Name()))); err == nil {
			all = append(all, c)
		} else if !errors.Is(err, fs.ErrNotExist) {
			failures = errors.Join(failures, err)
		}
	}
	slices.SortFunc(all, func(a, b *Conversation) int {
		return cmp.Or(b.UpdatedAt.Compare(a.UpdatedAt), strings.Compare(b.ID, a.ID))
	})
	return all, failures
}

// Stored reports whether the conversation will outlive the process.
func (c *Conversation) Stored() bool { return !c.UpdatedAt.IsZero() }

// Save stores the conversation, all or nothing.
func (c *Conversation) Save() (err error) {
	if c.lock == nil {
		err = os.MkdirAll(string(c.dir), 0o700)
		if err == nil {
			c.lock, err = c.dir.Lock("chat")
		}
	}
	saved := *c
	saved.UpdatedAt = time.Now().UTC()
	text, encodeErr := json.Marshal(saved)
	err = cmp.Or(err, encodeErr)
	if err == nil {
		err = c.dir.WriteFile(conversationFile, text)
	}
	if err != nil {
		return fmt.Errorf("save the conversation: %w", err)
	}
	c.UpdatedAt = saved.UpdatedAt
	return nil
}

// Remove deletes an open conversation and its plots. Its space must go first.
func (c *Conversation) Remove() error { return datadir.RemoveTree(string(c.dir)) }

// Close lets another process open the conversation.
func (c *Conversation) Close() {
	_ = c.lock.Close() // it may be nil, and nothing was written to it
}

// savePlot stores an image under the next number.
func (c *Conversation) savePlot(image tool.Image) (path string, err error) {
	if err := os.MkdirAll(c.dir.Path(plotsDir), 0o700); err != nil {
		return "", err
	}
	for number := 1; ; number++ {
		name := filepath.Join(plotsDir, fmt.Sprintf("%d.%s", number, strings.TrimPrefix(image.MIMEType, "image/")))
		if _, err := os.Lstat(c.dir.Path(name)); err != nil {
			return c.dir.Path(name), c.dir.WriteFile(name, image.Data)
		}
	}
}
