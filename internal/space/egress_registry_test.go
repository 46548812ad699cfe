package space_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"
)

// registryHost is a name that httptest's certificate covers.
const registryHost = "example.com"

// A registry serves a wheel, an npm package and a git repository over TLS.
type registry struct {
	// authority is its name and port, and certificate the PEM that vouches for it.
	authority, certificate string
}

func startRegistry(t *testing.T) registry {
	var wheel, tarball bytes.Buffer
	zipper, compressor := zip.NewWriter(&wheel), gzip.NewWriter(&tarball)
	archiver := tar.NewWriter(compressor)
	must(t, errors.Join(zipper.AddFS(packageFiles(t, "wheel")), zipper.Close(),
		archiver.AddFS(packageFiles(t, "npm")), archiver.Close(), compressor.Close()))

	const wheelName = "egress_probe-1.0-py3-none-any.whl"
	mux := http.NewServeMux()
	file := func(path, contentType string, content []byte) {
		mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", contentType)
			_, _ = w.Write(content)
		})
	}
	server := httptest.NewUnstartedServer(mux)
	authority := fmt.Sprintf("%s:%d", registryHost, server.Listener.Addr().(*net.TCPAddr).Port)
	file("/hello", "text/plain", []byte("hello\n"))
	file("/simple/egress-probe/", "text/html", []byte(`<a href="/`+wheelName+`">`+wheelName+`</a>`))
	file("/"+wheelName, "application/zip", wheel.Bytes())
	file("/probe.tgz", "application/gzip", tarball.Bytes())
	file("/egress-probe", "application/json", fmt.Appendf(nil,
		`{"name":"egress-probe","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"egress-probe","version":"1.0.0","bin":{"egress-probe":"index.js"},"dist":{"tarball":"https://%s/probe.tgz"}}}}`, authority))
	mux.Handle("/probe/", gitServer(t))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return registry{
		authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
	}
}

func packageFiles(t *testing.T, kind string) fs.FS {
	files, err := fs.Sub(os.DirFS("testdata/egress"), kind)
	must(t, err)
	return files
}

func gitServer(t *testing.T) http.Handler {
	git, err := exec.LookPath("git")
	if err != nil {
		t.Skip("needs git on PATH")
	}
	root := t.TempDir()
	setUp := exec.Command("sh", "-ec",
		"git init -q probe; cd probe; echo cloned >file; git add file; "+
			"git -c user.name=a -c user.email=a@a.test commit -qm one")
	setUp.Dir, setUp.Env = root, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + root}
	if printed, err := setUp.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	return &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + root, "GIT_HTTP_EXPORT_ALL=1"},
	}
}
