package docker

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	dockerconfig "github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/connhelper"
	"github.com/docker/go-connections/tlsconfig"
	"github.com/moby/moby/client"

	"github.com/agent-spaces/spaces/protocol"
)

// connectTimeout leaves room for Docker Desktop to wake its machine.
const connectTimeout = 30 * time.Second

// An endpoint is where an engine listens.
type endpoint struct {
	host string
	// tls is nil for a plain connection.
	tls *tlsconfig.Options
}

// connect returns a client of an engine that has answered. An empty host means
// the engine that the docker command would use.
func connect(ctx context.Context, host string) (*client.Client, error) {
	target, err := findEndpoint(host)
	if err != nil {
		return nil, err
	}
	api, err := target.client()
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeUnavailable,
			"cannot use Docker at %s: %v; check DOCKER_HOST and `docker context ls`", target.host, err)
	}
	limited, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	_, err = api.Ping(limited, client.PingOptions{NegotiateAPIVersion: true})
	if err == nil {
		return api, nil
	}
	_ = api.Close()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	fix := "start Docker, or choose another engine with DOCKER_HOST or `docker context use`"
	// The client keeps only the text of this cause.
	if strings.Contains(err.Error(), "permission denied") {
		fix = "add yourself to the docker group (sudo usermod -aG " +
			"docker $USER) and log in again, or use rootless Docker"
	}
	return nil, protocol.Errorf(protocol.CodeUnavailable, "cannot reach Docker at %s (%v); %s", target.host, err, fix)
}

func findEndpoint(host string) (endpoint, error) {
	if host != "" {
		return endpoint{host: host}, nil
	}
	host = os.Getenv(client.EnvOverrideHost)
	if host != "" {
		return endpoint{host, tlsFromEnvironment()}, nil
	}
	name := os.Getenv("DOCKER_CONTEXT")
	if name == "" {
		settings, err := dockerconfig.Load(configDir())
		if err != nil {
			return endpoint{}, protocol.Errorf(protocol.CodeUnavailable,
				"cannot read Docker's settings: %v; fix the file, or set DOCKER_HOST", err)
		}
		name = settings.CurrentContext
	}
	if name == "" || name == "default" {
		return endpoint{host: client.DefaultDockerHost}, nil
	}
	return contextEndpoint(name)
}

func configDir() string {
	return cmp.Or(os.Getenv(dockerconfig.EnvOverrideConfigDir), dockerconfig.Dir())
}

func tlsFromEnvironment() *tlsconfig.Options {
	if os.Getenv(client.EnvTLSVerify) == "" && os.Getenv("DOCKER_TLS") == "" {
		return nil
	}
	return certificatesIn(cmp.Or(os.Getenv(client.EnvOverrideCertPath), configDir()),
		os.Getenv(client.EnvTLSVerify) == "")
}

// contextEndpoint reads what `docker context create` wrote.
func contextEndpoint(name string) (endpoint, error) {
	contexts, id := filepath.Join(configDir(), "contexts"), fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	var saved struct {
		Endpoints struct {
			Docker struct {
				Host          string
				SkipTLSVerify bool
			}
		}
	}
	data, err := os.ReadFile(filepath.Join(contexts, "meta", id, "meta.json"))
	if err == nil {
		err = json.Unmarshal(data, &saved)
	}
	if err != nil {
		return endpoint{}, protocol.Errorf(protocol.CodeUnavailable,
			"cannot read the Docker context %q (%v); choose one from `docker context ls`", name, err)
	}
	target := endpoint{host: saved.Endpoints.Docker.Host}
	certificates, skipVerify := filepath.Join(contexts, "tls", id, "docker"), saved.Endpoints.Docker.SkipTLSVerify
	if _, err := os.Stat(certificates); err == nil || skipVerify {
		target.tls = certificatesIn(certificates, skipVerify)
	}
	return target, nil
}

func certificatesIn(dir string, skipVerify bool) *tlsconfig.Options {
	ifExists := func(name string) string {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); os.IsNotExist(err) {
			return ""
		}
		return path
	}
	return &tlsconfig.Options{
		CAFile: ifExists("ca.pem"), CertFile: ifExists("cert.pem"), KeyFile: ifExists("key.pem"),
		InsecureSkipVerify: skipVerify, ExclusiveRootPools: true,
	}
}

func (e endpoint) client() (*client.Client, error) {
	ssh, err := connhelper.GetConnectionHelper(e.host)
	if err != nil {
		return nil, err
	}
	if ssh != nil {
		direct := &http.Client{Transport: &http.Transport{DialContext: ssh.Dialer}}
		return client.New(client.WithHost(ssh.Host), client.WithHTTPClient(direct), client.WithDialContext(ssh.Dialer))
	}
	if e.tls == nil || !strings.HasPrefix(e.host, "tcp://") {
		return client.New(client.WithHost(e.host))
	}
	config, err := tlsconfig.Client(*e.tls)
	if err != nil {
		return nil, err
	}
	secure := &http.Client{Transport: &http.Transport{TLSClientConfig: config}, CheckRedirect: client.CheckRedirect}
	return client.New(client.WithHTTPClient(secure), client.WithHost(e.host))
}
