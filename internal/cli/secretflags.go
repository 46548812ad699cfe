package cli

import (
	"cmp"
	"context"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agent-spaces/spaces/internal/egress"
	"github.com/agent-spaces/spaces/internal/host"
	"github.com/agent-spaces/spaces/internal/space/vault"
	"github.com/agent-spaces/spaces/internal/tool"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	// localPrefix and a variable make the name of a local secret. No stored secret's name has a colon.
	localPrefix = "env:"
	// minSearchedBytes is the shortest value that is looked for in other text. A shorter one may be there by chance.
	minSearchedBytes = 8
)

// A secretFlag is the text of one --secret: VAR=NAME for a stored secret, or VAR@HOST[,HOST] for a local one.
//
// A user may put the secret itself there by mistake, as in VAR=$VAR or $VAR@HOST. So the text is checked after
// parsing, since pflag would quote it in an error, and no part is shown, sent or saved until it is known to be a name.
type secretFlag string

func (s secretFlag) isStored() bool { return strings.Contains(string(s), "=") }

// split returns the variable, and the name or the hosts.
func (s secretFlag) split() (variable, rest string) {
	separator := "@"
	if s.isStored() {
		separator = "="
	}
	variable, rest, _ = strings.Cut(string(s), separator)
	return variable, rest
}

func (s secretFlag) variable() string {
	variable, _ := s.split()
	return variable
}

// safeToShow reports whether text looks like a name: it is a variable that is set, or has short words of one case.
func safeToShow(text string) bool {
	const shortWords = `^([A-Z0-9]{0,15}(_[A-Z0-9]{0,15})*|[a-z]{1,12}([_-][a-z]{1,12})*)$`
	_, set := os.LookupEnv(text)
	return set || regexp.MustCompile(shortWords).MatchString(text)
}

// readSecrets checks each --secret, grants it in the options, and gives the local ones' values to the engine.
func (f *spaceFlags) readSecrets() error {
	for _, flag := range f.secrets {
		variable, name := flag.split()
		if name == "" || (protocol.SpaceOptions{Env: map[string]string{variable: ""}}).Validate() != nil {
			return badInputf("--secret takes VAR=NAME or VAR@HOST[,HOST], where VAR is a variable's name, " +
				"with no $. It never takes the secret itself")
		}
		if !flag.isStored() {
			local, err := f.readLocalSecret(flag)
			if err != nil {
				return err
			}
			f.engine.Service.Secrets.Local, name = append(f.engine.Service.Secrets.Local, local), local.Name
		}
		if _, twice := f.options.Secrets[variable]; twice {
			return badInputf("--secret gives %s twice; give it once, with any hosts in one list, as in %[1]s@HOST,HOST",
				variable)
		}
		if _, both := f.options.Env[variable]; both {
			return badInputf("%s is in both --secret and --env; leave out --env, since --secret sets the variable",
				variable)
		}
		f.options.Secrets = mergeEnv(f.options.Secrets, map[string]string{variable: name})
	}
	return nil
}

func (f *spaceFlags) readLocalSecret(flag secretFlag) (egress.Secret, error) {
	variable, hosts := flag.split()
	value, set := os.LookupEnv(variable)
	switch {
	case !safeToShow(variable):
		return egress.Secret{}, badInputf("--secret VAR@HOST names a variable that is not set; " +
			"export it, and give its name with no $")
	case f.remote:
		return egress.Secret{}, badInputf("--secret %s@HOST keeps the value in this process, so it is for local "+
			"spaces only; store it with `%s`, and give --secret %[1]s=NAME", variable, f.storeCommand())
	case !set:
		return egress.Secret{}, badInputf("--secret needs your variable %s, which is not set; export it", variable)
	case value == "":
		return egress.Secret{}, badInputf("--secret needs your variable %s, which is empty", variable)
	}
	secret := egress.Secret{Name: localPrefix + variable, Value: value}
	for host := range strings.SplitSeq(hosts, ",") {
		secret.Hosts = append(secret.Hosts, strings.TrimSpace(host))
	}
	if err := vault.Check(secret); err != nil {
		return egress.Secret{}, badInputf("--secret %s: %w", variable, err)
	}
	return secret, f.checkNotExpanded(variable, value)
}

// checkNotExpanded refuses a command line into which the user's shell has put a local secret's value.
func (f *spaceFlags) checkNotExpanded(variable, value string) error {
	holdsValue := func(text string) bool { return len(value) >= minSearchedBytes && strings.Contains(text, value) }
	for name, text := range f.options.Env {
		if holdsValue(text) {
			return badInputf("--env %s holds the value of the secret %s, which the space could then read; "+
				"leave it out, and use $%[2]s inside the space", name, variable)
		}
	}
	if slices.ContainsFunc(f.set.Args(), holdsValue) {
		return badInputf("an argument holds the value of the secret %s, which the space could then read; "+
			`keep your own shell from expanding it, as in: sh -c 'echo "$%[1]s"'`, variable)
	}
	return nil
}

// checkSecretNames compares each NAME with the host's list, so that a wrong one never leaves this process.
func (f *spaceFlags) checkSecretNames(ctx context.Context, spaces host.Host) error {
	if !slices.ContainsFunc(f.secrets, secretFlag.isStored) {
		return nil
	}
	known, err := spaces.Secrets(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, secret := range known {
		if !strings.HasPrefix(secret.Name, localPrefix) {
			names = append(names, secret.Name)
		}
	}
	for _, flag := range f.secrets {
		variable, name := flag.split()
		if !flag.isStored() || slices.Contains(names, name) {
			continue
		}
		if !safeToShow(variable) {
			variable = "VAR"
		}
		withheld := ""
		if !safeToShow(name) {
			name, withheld = "NAME", ". The name is not shown, in case it is the secret itself"
		}
		return badInputf("--secret %s=%s: no stored secret has that name (there are: %s)%s; store it with `%s`",
			variable, name, tool.Clip(cmp.Or(strings.Join(names, ", "), "none"), 400), withheld, f.storeCommand())
	}
	return nil
}

// storeCommand stores a secret where the space will look for it.
func (f *spaceFlags) storeCommand() string {
	if f.remote {
		return "spaces secrets set NAME --host HOST --remote"
	}
	return "spaces secrets set NAME --host HOST"
}

// completeSecret offers the user's own variables, up to the hosts.
func completeSecret(_ *cobra.Command, _ []string, typed string) (choices []string, _ cobra.ShellCompDirective) {
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); value != "" && strings.HasPrefix(name, typed) {
			choices = append(choices, name+"@")
		}
	}
	slices.Sort(choices)
	return choices, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
}
