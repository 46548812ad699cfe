package cli

import (
	"context"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/host/desktop"
	"github.com/agent-spaces/spaces/internal/server/mcpserver"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

func (a *app) mcpCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "mcp",
		Short: "Give an MCP host a space, over stdin and stdout",
		Long: `Serve the Model Context Protocol on stdin and stdout. An MCP host starts this
command, and its model gets tools to run Python and commands, to work on files
and, where the space has Chromium, to use a browser.

The space is made at the first call, and destroyed at the end of input or on a signal.`,
		Example: `  claude mcp add spaces -- spaces mcp
  spaces mcp --copy . --out results --allow-net api.example.com`,
		Args: argsBetween(0, 0),
	}
	flags := addRunnerFlags(command.Flags(),
		"`duration` after which a call that gives no timeout is ended (default: the policy's)")
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, _ := relaySignals(command.Context())
		if !a.canPrompt() {
			// An MCP host may follow one signal with another at once, which must not cut the clean-up short.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM)
		}
		return (&mcpRun{app: a, flags: flags}).serve(ctx)
	}
	return command
}

// An mcpRun opens nothing before it is needed, so that an MCP host gets its answer
// at once, and the model hears of what fails.
type mcpRun struct {
	*app
	flags *spaceFlags

	mu        sync.Mutex
	spaces    host.Host
	closeHost func()
}

func (m *mcpRun) serve(ctx context.Context) error {
	if m.flags.spaceID != "" && len(m.flags.options.Env) > 0 {
		return errEnvOfExistingSpace
	}
	if err := m.readFlags(m.flags); err != nil {
		return err
	}
	m.warnOfMountedCredentials(m.flags)
	if m.canPrompt() {
		m.note("waiting for an MCP host's messages on stdin; see: spaces mcp --help")
	}
	err := mcpserver.ServeStream(ctx, version(), mcpserver.SpaceProvider{
		Open: m.open, Capabilities: m.capabilities, Secrets: m.secrets, HasBrowser: m.hasBrowser,
	}, m.stdin, m.stdout)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.spaces != nil {
		m.closeHost()
	}
	return err
}

func (m *mcpRun) host(ctx context.Context) (host.Host, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.spaces == nil {
		opened, closeHost, err := m.openHost(ctx, m.flags)
		if err != nil {
			return nil, err
		}
		m.spaces, m.closeHost = opened, closeHost
	}
	return m.spaces, nil
}

// capabilities ignores failures, since the first tool call will report them.
func (m *mcpRun) capabilities(ctx context.Context) (granted []protocol.Capability) {
	names := m.flags.options.Capabilities
	if len(names) == 0 && m.flags.spaceID == "" {
		return nil
	}
	spaces, err := m.host(ctx)
	if err != nil {
		return nil
	}
	if m.flags.spaceID != "" {
		target, err := spaces.Find(ctx, m.flags.spaceID)
		if err != nil {
			return nil
		}
		names = target.Info().Capabilities
	}
	granted = make([]protocol.Capability, len(names))
	var lookups sync.WaitGroup
	for i, name := range names {
		lookups.Go(func() {
			granted[i], _ = spaces.Capability(ctx, name)
			granted[i].Name = name // one that is slow to start can still be imported
		})
	}
	lookups.Wait()
	return granted
}

// secrets ignores failures, as capabilities does.
func (m *mcpRun) secrets(ctx context.Context) []tool.Secret {
	if len(m.flags.secrets) == 0 && m.flags.spaceID == "" {
		return nil
	}
	spaces, err := m.host(ctx)
	if err != nil {
		return nil
	}
	if m.flags.spaceID == "" {
		granted, _ := tool.FindSecrets(ctx, spaces, m.flags.options.Secrets)
		return granted
	}
	target, err := spaces.Find(ctx, m.flags.spaceID)
	if err != nil {
		return nil
	}
	return tool.SecretsOf(target.Info())
}

// hasBrowser looks in a space of its own, unless one is given,
// so that an MCP host which only lists the tools holds none.
func (m *mcpRun) hasBrowser(ctx context.Context) (bool, error) {
	spaces, err := m.host(ctx)
	if err != nil {
		return false, err
	}
	if m.flags.spaceID == "" {
		options := m.flags.merge(nil)
		options.Capabilities = nil // they may be slow to start
		return spaces.WouldHaveBrowser(ctx, options)
	}
	target, err := spaces.Find(ctx, m.flags.spaceID)
	if err != nil {
		return false, err
	}
	return desktop.HasBrowser(ctx, target)
}

func (m *mcpRun) open(ctx context.Context) (lease mcpserver.Lease, err error) {
	defer func() {
		err = explain(err)
		if err != nil && ctx.Err() == nil {
			m.note("%v", err) // MCP hosts keep stderr as the server's log
		}
	}()
	spaces, err := m.host(ctx)
	if err != nil {
		return lease, err
	}
	target, release, err := m.openSpace(ctx, spaces, m.flags, m.flags.merge(nil))
	if err != nil {
		return lease, err
	}
	if err := m.copyIn(ctx, target, m.flags); err != nil {
		release()
		return lease, err
	}
	maxTimeout := time.Duration(target.Info().MaxTimeout) * time.Millisecond
	lease.Runner = tool.Runner{Space: target, Timeout: m.flags.timeout, MaxTimeout: maxTimeout}
	lease.Existing = m.flags.spaceID != ""
	lease.Release = func() error {
		defer release()
		if m.flags.out == "" {
			return nil
		}
		// Many MCP hosts end a server with a signal, so that must not cancel the copy.
		return m.copyOut(context.WithoutCancel(ctx), target, ".", m.flags.out, m.flags)
	}
	return lease, nil
}
