package mcpserver

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A client with no session, no name and no space in its URL cannot be told from its key's other clients. It gets
// a handle: the id of a session, which its model passes back as an argument of each tool.
const (
	handleArgument = "space"
	handleProperty = `"space":{"type":"string","description":"The handle of your space, ` +
		`from the end of an earlier result. ` +
		`Leave it out only in your first call: each call without it begins a new, empty space."},`
	handleNotice = `[To work in this same space, pass "space": %q in every later call.]`
)

func (i Identity) needsHandle() bool { return i.sessionID == "" && i.Client == "" && i.SpaceID == "" }

// withHandleArgument returns a copy of a tool that takes a handle too.
func withHandleArgument(listed *mcp.Tool) *mcp.Tool {
	const opening = `"properties":{`
	before, after, _ := bytes.Cut(listed.InputSchema.(json.RawMessage), []byte(opening))
	property := handleProperty
	if after[0] == '}' {
		property = strings.TrimSuffix(property, ",")
	}
	changed := *listed
	changed.InputSchema = json.RawMessage(string(before) + opening + property + string(after))
	return &changed
}

// takeHandle returns a call's handle, or "" if it has none, and removes it from the arguments.
func takeHandle(params *mcp.CallToolParamsRaw) (handle string, err error) {
	if params.RequestState != "" { // the question may have come in the first call, which had no handle
		handle, _, _ = strings.Cut(params.RequestState, stateSeparator)
		return handle, nil
	}
	var arguments map[string]json.RawMessage
	_ = json.Unmarshal(params.Arguments, &arguments) // the tool says what is wrong with them
	given, ok := arguments[handleArgument]
	if !ok {
		return "", nil
	}
	if json.Unmarshal(given, &handle) != nil {
		return "", fmt.Errorf("%q must be a string: the handle from an earlier result", handleArgument)
	}
	delete(arguments, handleArgument)
	params.Arguments, err = json.Marshal(arguments)
	return strings.TrimSpace(handle), err
}

// sessionByHandle takes only a handle that it gave out, since two models may well make up the same one.
func (h *Handler) sessionByHandle(identity Identity, params *mcp.CallToolParamsRaw) (_ *session, err error) {
	identity.sessionID, err = takeHandle(params)
	if err != nil {
		return nil, err
	}
	if identity.sessionID == "" {
		identity.sessionID = h.newSessionID()
		return h.findOrCreateSession(identity, nil, identity.sessionID)
	}
	if known := h.find(identity.clientKey()); known != nil && known.handle != "" {
		return known.session, nil
	}
	return nil, fmt.Errorf(
		"no space has the handle %.80q, so nothing was run. Copy the handle from an earlier result exactly. "+
			"If you did, that space has ended and its files are gone: leave %q out to begin a new one",
		identity.sessionID, handleArgument)
}
