package rest

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/store"
	"github.com/agent-spaces/spaces/protocol"
)

// A session's secret has two halves. Scripts cannot read the cookie, but a
// browser sends it to every port of the host. The token stays with the
// console's own origin, and no other site can make a browser send it.
const headerConsoleToken = "X-Console-Token"

const (
	// SignInLinkTTL is how long the link from SignInLink works.
	SignInLinkTTL = 10 * time.Minute
	sessionTTL    = 7 * 24 * time.Hour
	// maxCookies bounds the look-ups for one request. A sibling domain can plant cookies of the same name.
	maxCookies = 4
)

var (
	errNoSession = protocol.Errorf(protocol.CodeUnauthorized,
		"the console's session has ended or never began; sign in again")
	errNoCode = protocol.Errorf(protocol.CodeUnauthorized,
		"this sign-in link has been used or has expired; "+
			"sign in with an API key, or get a new link with: spaces console")
)

// The prefixes keep a code from serving as a session, and a session as a code.
func codeSecret(code string) string             { return "code " + code }
func sessionSecret(cookie, token string) string { return "session " + cookie + " " + token }

// SignInLink returns a URL that signs one browser in with the admin key.
// The code is in the fragment, which no browser sends and so no proxy logs.
func SignInLink(ctx context.Context, records *store.Store, baseURL, adminKey string) (string, error) {
	code, err := newCode(ctx, records, AdminKeyID, adminKey)
	return baseURL + "/#code=" + code, err
}

func newCode(ctx context.Context, records *store.Store, keyID, adminKey string) (string, error) {
	code := strings.ToLower(rand.Text())
	return code, records.CreatePass(ctx, codeSecret(code), newPass(codeSecret(code), keyID, adminKey, SignInLinkTTL))
}

func newPass(secret, keyID, adminKey string, ttl time.Duration) store.Pass {
	return store.Pass{KeyID: keyID, Seal: seal(keyID, secret, adminKey), ExpiresAt: store.Now().Add(ttl)}
}

func (s *server) seal(keyID, secret string) string { return seal(keyID, secret, s.AdminKey) }

// seal returns a MAC of the admin key, which is stored with that key's sessions and previews so that they stop
// working when it changes. The MAC is keyed with their secret, which is not stored: the admin key may be weak,
// and the database must hold nothing against which to test guesses.
func seal(keyID, secret, adminKey string) string {
	if keyID != AdminKeyID {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(strings.TrimSpace(adminKey)))
	return hex.EncodeToString(mac.Sum(nil))
}

// keyOfPass returns the live key that a secret stands for, or store.ErrNotFound.
func (s *server) keyOfPass(
	ctx context.Context, secret string, find func(context.Context, string) (store.Pass, error),
) (store.Key, error) {
	pass, err := find(ctx, secret)
	switch {
	case err != nil:
		return store.Key{}, err
	case pass.KeyID != AdminKeyID:
		return s.Store.LiveKey(ctx, pass.KeyID)
	case hmac.Equal([]byte(pass.Seal), []byte(s.seal(pass.KeyID, secret))) && !s.adminKeyRevoked():
		return environmentKey, nil
	default:
		return store.Key{}, store.ErrNotFound
	}
}

func (s *server) keyOfCode(ctx context.Context, code string) (store.Key, error) {
	key, err := s.keyOfPass(ctx, codeSecret(code), s.Store.TakePass)
	if errors.Is(err, store.ErrNotFound) {
		err = errNoCode
	}
	return key, err
}

// keyOfSession looks for the call's session with the store's GetPass, or its TakePass to end it.
func (s *server) keyOfSession(c *call, find func(context.Context, string) (store.Pass, error)) (store.Key, error) {
	if err := checkSameOrigin(c.request); err != nil {
		return store.Key{}, err
	}
	cookies := c.request.CookiesNamed(cookieName(c.request))
	// Browsers put longer paths first, and the real cookie has the shortest.
	for _, cookie := range cookies[max(0, len(cookies)-maxCookies):] {
		key, err := s.keyOfPass(c.ctx, sessionSecret(cookie.Value, c.request.Header.Get(headerConsoleToken)), find)
		if !errors.Is(err, store.ErrNotFound) {
			return key, err
		}
	}
	return store.Key{}, errNoSession
}

// beginSession sets the cookie, and returns the token.
func (s *server) beginSession(c *call, key store.Key) (token string, err error) {
	cookie, token := rand.Text(), rand.Text()
	secret := sessionSecret(cookie, token)
	if err := s.Store.CreatePass(c.ctx, secret, newPass(secret, key.ID, s.AdminKey, sessionTTL)); err != nil {
		return "", err
	}
	c.setCookie(cookie, int(sessionTTL.Seconds()))
	return token, nil
}

func (c *call) setCookie(value string, maxAge int) {
	// Behind a proxy that terminates TLS, only the page's origin shows the scheme.
	overTLS := c.request.TLS != nil || strings.HasPrefix(c.request.Header.Get("Origin"), "https://")
	http.SetCookie(c.response, &http.Cookie{
		Name: cookieName(c.request), Value: value, Path: "/", MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: overTLS,
	})
}

// cookieName holds the port, so that two servers on one host do not sign each other's users out.
func cookieName(r *http.Request) string {
	return strings.TrimSuffix("spaces_console_"+(&url.URL{Host: r.Host}).Port(), "_")
}

// checkSameOrigin refuses a cross-origin request. Sec-Fetch-Site takes precedence over comparing Origin with
// Host, since a proxy may have rewritten Host.
func checkSameOrigin(r *http.Request) error {
	if site := r.Header.Get("Sec-Fetch-Site"); site == "same-origin" || site == "" && !fromAnotherHost(r) {
		return nil
	}
	return protocol.Errorf(protocol.CodeForbidden,
		"only the console's own pages may use its sessions; behind a proxy, pass the Host header on unchanged")
}

func fromAnotherHost(r *http.Request) bool {
	given := r.Header.Get("Origin")
	origin, err := url.Parse(given)
	return given != "" && (err != nil || !strings.EqualFold(origin.Host, r.Host))
}
