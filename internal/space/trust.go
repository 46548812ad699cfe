package space

import (
	"context"
	"encoding/pem"
	"os"
	"strings"

	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
)

// trustAuthority has a guest's programs trust the authority that signs for the hosts of secrets. A failure stops
// no command, since a program that lacks the authority refuses those hosts, and the next command tries again.
//
// The guest sets the variables, since their values depend on the image. defaults gets their names, so
// that a warm parent can tell whether its imports read any.
func (sp *space) trustAuthority(ctx context.Context, client *guestclient.Client, defaults map[string]string) {
	for _, name := range wire.TrustVariables() {
		defaults[name] = wire.TrustDir
	}
	if sp.trusting.Load() == client {
		return
	}
	if err := sp.service.installTrust(ctx, client); err != nil {
		sp.service.log.Warn("cannot have a space trust the hosts of its secrets", "space", sp.id, "error", err)
		return
	}
	sp.trusting.Store(client)
}

func (s *Service) installTrust(ctx context.Context, client *guestclient.Client) error {
	authority, err := s.Secrets().Authority(ctx)
	if err != nil {
		return err
	}
	certificate := &pem.Block{Type: "CERTIFICATE", Bytes: authority.Certificate().Raw}
	trust := wire.Trust{Authority: string(pem.EncodeToMemory(certificate))}
	imageLacksRoots, err := client.InstallTrust(ctx, trust)
	if err != nil || !imageLacksRoots {
		return err
	}
	// Clients such as pip bring roots of their own, which a bundle of the authority alone would displace.
	trust.Roots = machineRoots()
	_, err = client.InstallTrust(ctx, trust)
	return err
}

// machineRoots returns the certificates of this machine's bundle, and nothing else that the file holds.
func machineRoots() string {
	for _, name := range append([]string{os.Getenv("SSL_CERT_FILE")}, wire.SystemRoots...) {
		text, _ := os.ReadFile(name)
		if roots := wire.PEMCertificates(string(text)); roots != nil {
			return strings.Join(roots, "\n")
		}
	}
	return ""
}
