package cli

import (
	"slices"

	"github.com/spf13/cobra"
)

// flagChoices are what the shell offers for a flag, on whichever command has it.
var flagChoices = map[string][]string{
	"backend":   {"auto", "native", "docker", "kubernetes"},
	"user":      {"agent", "root"},
	"log-level": {"debug", "info", "warn", "error"},
	"policy":    {"restrictive", "standard", "permissive"},
}

func addCompletion(root *cobra.Command) {
	registerChoices(root)
	root.InitDefaultCompletionCmd()
	if command, _, err := root.Find([]string{"completion"}); err == nil {
		command.Short = "Print a shell's completion script"
		// Otherwise an unknown shell would get the help as its script, and success.
		command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	}
}

func registerChoices(command *cobra.Command) {
	for name, choices := range flagChoices {
		if command.Flags().Lookup(name) == nil {
			continue
		}
		directive := cobra.ShellCompDirectiveNoFileComp
		if name == "policy" { // it may be a file
			directive = cobra.ShellCompDirectiveDefault
		}
		// The flag exists, and has no completion yet.
		_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, directive))
	}
	if command.Flags().Lookup("secret") != nil {
		_ = command.RegisterFlagCompletionFunc("secret", completeSecret) // likewise
	}
	for _, below := range command.Commands() {
		registerChoices(below)
	}
}

// ignoresSettings reports whether a command must work whatever is wrong with the settings.
func ignoresSettings(command *cobra.Command) bool {
	for command.HasParent() && command.Parent().HasParent() {
		command = command.Parent()
	}
	return slices.Contains([]string{"version", "help", "completion", cobra.ShellCompRequestCmd}, command.Name())
}
