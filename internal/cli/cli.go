// Package cli is the spaces command. It holds flags, prompts and printing. The work is done by a host
// (package host), in this process or on a server, by the agents, and by package server.
package cli

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/config"
)

// An app is what all commands share.
type app struct {
	stdin          *os.File
	stdout, stderr io.Writer
	config         config.Config
	json           bool
	// log takes what a local service logs.
	log *pausableLog
	// progress shows pulls and builds.
	progress *progressMeter
	// started is set once the command line and the settings have been accepted.
	started bool
}

// Main runs the command that args give, and returns the process's exit code.
func Main(args []string) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, log: &pausableLog{out: os.Stderr}}
	a.progress = &progressMeter{app: a}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(context.Background())
	a.progress.clear()
	if err != nil && !a.started {
		err = badInput{err}
	}
	return a.report(command, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "spaces",
		Short:         "Run the code that AI agents write, in isolated spaces",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) (err error) {
			if ignoresSettings(command) {
				a.started = true
				return nil
			}
			a.config, err = config.Load(command.Flags())
			if err == nil {
				err = checkRuntimeFlag(command.Flags())
			}
			a.started = err == nil
			return err
		},
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w; see: %s --help", err, command.CommandPath())
	})
	config.AddFlags(root.PersistentFlags(), config.Global)
	root.PersistentFlags().BoolVar(&a.json, "json", false, "print results as JSON")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Run code, with no server:", a.execCommand(), a.shellCommand(),
		a.desktopCommand(), a.runCommand(), a.imageCommand(), a.secretsCommand(), a.doctorCommand())
	group("Agents:", a.solveCommand(), a.chatCommand(), a.evalCommand(), a.mcpCommand())
	group("Operate a server:", a.serveCommand(), a.keysCommand(), a.consoleCommand())
	group("Work with a server's spaces:", a.createCommand(), a.listCommand(), a.copyCommand(), a.watchCommand(),
		a.removeCommand(), a.snapshotCommand(), a.forkCommand(), a.pauseCommand(), a.approveCommand(),
		a.denyCommand(), a.auditCommand())
	root.AddCommand(a.versionCommand())
	addCompletion(root)
	return root
}

// argsBetween accepts from least to most arguments, and otherwise shows the usage line.
func argsBetween(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", command.UseLine())
		}
		return nil
	}
}
