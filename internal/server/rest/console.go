package rest

import (
	"errors"
	"io"
	"net/http"

	"github.com/agent-spaces/spaces/internal/server/console"
	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// maxSignInBytes bounds the one body that is read before its sender is known.
const maxSignInBytes = 16 << 10

type signInRequest struct {
	Key  string `json:"key,omitempty"`
	Code string `json:"code,omitempty"`
}

type session struct {
	Token string `json:"token,omitempty"`
	Name  string `json:"name"`
	Admin bool   `json:"admin"`
}

// consoleRoutes serve only the pages and the command that ship with them, and are no part of the public API.
func (s *server) consoleRoutes() []route {
	pages := console.Handler()
	servePage := func(c *call) (any, error) {
		c.fromConsole = true
		pages.ServeHTTP(c.response, c.request)
		return nil, nil
	}
	routes := []route{
		{method: http.MethodGet, pattern: "/", handle: servePage, name: "console"},
		{method: http.MethodGet, pattern: "/console/assets/{path...}", handle: servePage, name: "consoleAsset"},
		{method: http.MethodPost, pattern: "/console/session", handle: s.signIn, name: "signIn", noIdempotency: true},
		{method: http.MethodGet, pattern: "/console/session", handle: s.getSession, name: "getSession"},
		{method: http.MethodDelete, pattern: "/console/session", handle: s.signOut, name: "signOut"},
	}
	for i := range routes {
		routes[i].access, routes[i].undocumented = accessPublic, true
	}
	return append(routes, route{
		method: http.MethodPost, pattern: "/v1/console/codes", handle: s.createSignInCode, name: "createSignInCode",
		status: http.StatusCreated, noIdempotency: true, undocumented: true,
	})
}

// createSignInCode refuses a session, which could otherwise renew itself for ever.
func (s *server) createSignInCode(c *call) (any, error) {
	if c.fromConsole {
		return nil, protocol.Errorf(protocol.CodeForbidden,
			"a sign-in link needs an API key; get one with: spaces console")
	}
	code, err := newCode(c.ctx, s.Store, c.caller.KeyID, s.AdminKey)
	return signInRequest{Code: code}, err
}

func (s *server) signIn(c *call) (any, error) {
	if err := checkSameOrigin(c.request); err != nil {
		return nil, err
	}
	given, err := readSignIn(c)
	if err != nil {
		return nil, err
	}
	var key store.Key
	if given.Code != "" {
		key, err = s.keyOfCode(c.ctx, given.Code)
	} else {
		key, err = s.keyOfSecret(c.ctx, given.Key)
	}
	if err != nil {
		return nil, err
	}
	c.caller = callerOf(key)
	token, err := s.beginSession(c, key)
	return session{Token: token, Name: key.Name, Admin: key.Admin}, err
}

func readSignIn(c *call) (given signInRequest, err error) {
	body, err := io.ReadAll(io.LimitReader(&c.content, maxSignInBytes+1))
	if err != nil {
		return given, err
	}
	if len(body) > maxSignInBytes {
		return given, protocol.Errorf(protocol.CodeTooLarge, "the body is over the limit of %d KiB", maxSignInBytes>>10)
	}
	if err := protocol.Decode(body, &given); err != nil {
		return given, err
	}
	if (given.Key == "") == (given.Code == "") {
		return given, protocol.Invalid("key", "give an API key, or else the code of a sign-in link")
	}
	return given, nil
}

func (s *server) getSession(c *call) (any, error) {
	key, err := s.keyOfSession(c, s.Store.GetPass)
	c.caller, c.fromConsole = callerOf(key), true
	return session{Name: key.Name, Admin: key.Admin}, err
}

// signOut is idempotent.
func (s *server) signOut(c *call) (any, error) {
	key, err := s.keyOfSession(c, s.Store.TakePass)
	if err != nil && !errors.Is(err, errNoSession) {
		return nil, err
	}
	c.caller = callerOf(key)
	c.setCookie("", -1)
	return struct{}{}, nil
}
