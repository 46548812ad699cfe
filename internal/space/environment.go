package space

import (
	"context"
	"maps"
	"math"
	"strconv"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/sandbox/guestclient"
	"github.com/agent-spaces/spaces/internal/wire"
)

// threadVariables size the thread pools of common runtimes, which otherwise
// count the host's cores and can pass the process limit.
var threadVariables = []string{
	"BLIS_NUM_THREADS", "GOMAXPROCS", "LOKY_MAX_CPU_COUNT", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS",
	"NUMEXPR_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS",
	"PYTHON_CPU_COUNT", "RAYON_NUM_THREADS", "TOKIO_WORKER_THREADS",
}

// prepareGuest readies a guest for a command, a process or a kernel, and returns its
// environment. socket is where its tool calls go, if the space has capabilities.
func (sp *space) prepareGuest(
	ctx context.Context, client *guestclient.Client, own map[string]string, socket string,
) map[string]string {
	sp.installModules(ctx, client)
	env := sp.defaultEnv()
	defaults := maps.Clone(env)
	if len(sp.record().Secrets) > 0 {
		sp.trustAuthority(ctx, client, defaults)
	}
	client.SetDefaults(defaults)
	if built := sp.record().ImageEnv; len(built) > 0 {
		maps.Copy(env, built)
		sp.addNetworkEnv(env) // no other proxy can be reached
	}
	maps.Copy(env, sp.callersEnv(own))
	if len(sp.grants()) > 0 {
		env[wire.SocketVariable] = socket
	}
	return env
}

// defaultEnv returns what every command gets on top of the image's environment, whatever callers have set.
func (sp *space) defaultEnv() map[string]string {
	env := map[string]string{}
	threads := strconv.Itoa(int(math.Ceil(sp.record().Limits.CPUs)))
	for _, name := range threadVariables {
		env[name] = threads
	}
	sp.addNetworkEnv(env)
	return env
}

// callersEnv returns the variables that callers have set for a command.
func (sp *space) callersEnv(own map[string]string) map[string]string {
	record := sp.record()
	if len(record.Env)+len(record.Secrets) == 0 {
		return own
	}
	env := map[string]string{}
	maps.Copy(env, record.Env)
	for variable, name := range record.Secrets {
		env[variable] = egress.Placeholder(name)
	}
	maps.Copy(env, own)
	return env
}

// addNetworkEnv points programs at the proxy, if the network is on, or if secrets may turn it on.
func (sp *space) addNetworkEnv(env map[string]string) {
	// Left alone, pip takes 8 s to report a blocked host, and npm over a minute.
	env["PIP_RETRIES"] = "2"
	env["NPM_CONFIG_FETCH_RETRY_MINTIMEOUT"], env["NPM_CONFIG_FETCH_RETRY_MAXTIMEOUT"] = "250", "1000"
	if !sp.policy().NetworkEnabled() && len(sp.record().Secrets) == 0 {
		return
	}
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"} {
		env[name] = "http://" + wire.ProxyAddress
	}
	// Most clients match the last against the end of a name, too. They reach such a host by the space's DNS.
	const local = "localhost,.localhost,127.0.0.1,0.0.0.0,::1," + wire.Hostname
	env["NO_PROXY"], env["no_proxy"] = local, local
}
