package sandboxtest

import (
	"bytes"
	"compress/gzip"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
)

// A site is one TLS server on loopback under two names. Secrets are for one.test, and two.test is merely allowed.
type site struct {
	*http.ServeMux
	port string
	// root signed certificate. It stands in for a public authority, so no image trusts it. All three are PEM.
	root, certificate, key []byte
	// token is the value behind the placeholder in $TOKEN, and apiKey that of the header X-Api-Key.
	token, apiKey string
}

func (w *site) one() string { return "one.test:" + w.port }
func (w *site) two() string { return "two.test:" + w.port }

// newSite starts a server that answers under one.test only with apiKey, and under two.test only without it.
func newSite(t *testing.T) *site {
	w := &site{ServeMux: http.NewServeMux(), token: rand.Text(), apiKey: rand.Text()}
	w.issueCertificates(t)
	pair, err := tls.X509KeyPair(w.certificate, w.key)
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if (r.Host == w.one()) != (r.Header.Get("X-Api-Key") == w.apiKey) {
			http.Error(out, "the key is missing, or was sent astray", http.StatusForbidden)
			return
		}
		w.ServeHTTP(out, r)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0) // some clients are meant to refuse
	w.port = strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)

	w.HandleFunc("/hello", func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "hello") })
	w.HandleFunc("/judge", w.judge)
	w.HandleFunc("/echo", echoHeaders)
	w.HandleFunc("/redirect", func(out http.ResponseWriter, r *http.Request) {
		http.Redirect(out, r, "https://"+w.two()+"/judge?"+r.URL.RawQuery, http.StatusTemporaryRedirect)
	})
	w.HandleFunc("/upload", digestUpload)
	w.HandleFunc("/socket", w.echoMessages)
	acknowledged := make(chan struct{})
	w.HandleFunc("/events", func(out http.ResponseWriter, r *http.Request) { sendEvents(out, r, acknowledged) })
	w.HandleFunc("/acknowledge", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case acknowledged <- struct{}{}:
		case <-r.Context().Done():
		}
	})
	server.StartTLS()
	t.Cleanup(server.Close)
	return w
}

func (w *site) issueCertificates(t *testing.T) {
	issue := func(template, parent *x509.Certificate, signer *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey) {
		key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		must(t, err)
		if parent == nil {
			parent, signer = template, key
		}
		template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
		der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), signer)
		must(t, err)
		certificate, err := x509.ParseCertificate(der)
		must(t, err)
		return certificate, key
	}
	root, rootKey := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "A public root"}, IsCA: true, BasicConstraintsValid: true,
		KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil)
	leaf, key := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "The site"}, DNSNames: loopbackHosts[:2],
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, root, rootKey)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	w.root = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Raw})
	w.certificate = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw})
	w.key = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
}

// judge says what arrived as a bearer token, as Basic's password and in the query. It does not repeat the
// value, which would be hidden on the way back.
func (w *site) judge(out http.ResponseWriter, r *http.Request) {
	_, password, _ := r.BasicAuth()
	bearer, _ := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	for _, sent := range []string{bearer, password, r.URL.Query().Get("key")} {
		if sent == w.token {
			sent = "the value"
		}
		if sent != "" && !strings.HasPrefix(sent, "Basic ") {
			fmt.Fprintln(out, sent)
		}
	}
}

// echoHeaders repeats a request's headers in its own, and in a body that is compressed if the client takes that.
func echoHeaders(out http.ResponseWriter, r *http.Request) {
	out.Header().Set("X-Echo", r.Header.Get("Authorization"))
	out.Header().Set("Content-Type", "application/json")
	if !strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		_ = json.NewEncoder(out).Encode(r.Header)
		return
	}
	out.Header().Set("Content-Encoding", "gzip")
	compressed := gzip.NewWriter(out)
	_ = json.NewEncoder(compressed).Encode(r.Header)
	_ = compressed.Close()
}

func digestUpload(out http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(out, "%s %d %x", r.Header.Get("Content-Encoding"), r.ContentLength, sha256.Sum256(body))
}

// sendEvents sends each event only once the client has acknowledged the last, so one that is held back ends it all.
func sendEvents(out http.ResponseWriter, r *http.Request, acknowledged <-chan struct{}) {
	out.Header().Set("Content-Type", "text/event-stream")
	for i := range 3 {
		fmt.Fprintf(out, "data: %d\n\n", i)
		_ = http.NewResponseController(out).Flush()
		select {
		case <-acknowledged:
		case <-r.Context().Done():
			return
		}
	}
}

// echoMessages answers each message of a WebSocket that was opened with the token, in upper case.
func (w *site) echoMessages(out http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "Bearer "+w.token {
		http.Error(out, "the token is missing", http.StatusUnauthorized)
		return
	}
	socket, err := websocket.Accept(out, r, &websocket.AcceptOptions{CompressionMode: websocket.CompressionContextTakeover})
	if err != nil {
		return
	}
	defer socket.CloseNow() //nolint:errcheck // the client has closed it
	socket.SetReadLimit(-1)
	for {
		kind, message, err := socket.Read(r.Context())
		if err != nil || socket.Write(r.Context(), kind, bytes.ToUpper(message)) != nil {
			return
		}
	}
}
