package space

import (
	"context"
	"time"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/guest/wire"
)

// relistenPatience bounds how long a guest can hold up a change of policy.
const relistenPatience = 5 * time.Second

func (sp *space) newGate(dialer *egress.Dialer) *egress.Gate {
	return egress.NewGate(dialer, egress.Space{
		Policy: sp.policy,
		Decide: sp.decideConnection,
		Audit:  sp.audit,
	})
}

// enforceNetworkLocked applies a new policy to the connections and listeners that the old one allowed.
func (sp *space) enforceNetworkLocked(ctx context.Context) {
	sp.gate.Enforce()
	if alive(sp.sandbox) {
		ctx, cancel := context.WithTimeout(ctx, relistenPatience)
		defer cancel()
		_ = sp.sandbox.Guest().Relisten(ctx) // a listener that stays leads only to a refusal
	}
}

// addNetworkEnv points programs at the proxy, if the network is on.
func (sp *space) addNetworkEnv(env map[string]string) {
	// Left alone, pip takes 8 s to report a blocked host, and npm over a minute.
	env["PIP_RETRIES"] = "2"
	env["NPM_CONFIG_FETCH_RETRY_MINTIMEOUT"], env["NPM_CONFIG_FETCH_RETRY_MAXTIMEOUT"] = "250", "1000"
	if !sp.policy().NetworkEnabled() {
		return
	}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		env[name] = "http://" + wire.ProxyAddress
	}
	const local = "localhost,.localhost,127.0.0.1,0.0.0.0,::1"
	env["NO_PROXY"], env["no_proxy"] = local, local
}
