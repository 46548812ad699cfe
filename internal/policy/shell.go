package policy

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy/shellrule"
)

// interpreters names the program that runs each language whose name is not the program's.
var interpreters = map[string]string{
	"": "python3", "python": "python3", "javascript": "node", "typescript": "bun", "r": "R", "ir": "R",
}

// fallbacks names the program that runs a language where its interpreter is missing.
var fallbacks = map[string]string{"javascript": "bun", "typescript": "node"}

// Shell judges a bash script. env holds the variables that callers set for it.
func (p *Policy) Shell(script string, env map[string]string) Decision {
	return p.ShellWithInput(script, "", env)
}

// ShellWithInput also judges the script's standard input, where a shell would run that.
func (p *Policy) ShellWithInput(script, stdin string, env map[string]string) Decision {
	return p.judgeCommands(func() (*shellrule.Script, error) { return shellrule.ParseWithInput(script, stdin, env) })
}

// ShellInSession is ShellWithInput for a shell that runs other scripts before and after.
func (p *Policy) ShellInSession(script, stdin string, env map[string]string) Decision {
	return p.judgeCommands(func() (*shellrule.Script, error) {
		parsed, err := shellrule.ParseWithInput(script, stdin, env)
		if err != nil {
			return nil, err
		}
		return parsed.InSession(), nil
	})
}

// Argv judges a program that is started with no shell.
func (p *Policy) Argv(argv []string, env map[string]string) Decision {
	return p.judgeCommands(func() (*shellrule.Script, error) { return shellrule.FromArgv(argv, env) })
}

// Code judges a cell of code as its interpreter, started with no arguments.
func (p *Policy) Code(language string) Decision {
	if interpreter, ok := interpreters[strings.ToLower(language)]; ok {
		language = interpreter
	}
	return p.Argv([]string{language}, nil)
}

// Runtimes returns the programs that may run a cell which has passed Code, if its language has a choice.
// The fallback is left out if the rules for it are stricter.
func (p *Policy) Runtimes(language string) []string {
	fallback, ok := fallbacks[language]
	if !ok {
		return nil
	}
	verdict := p.Argv([]string{fallback}, nil).Verdict
	if verdict == Allow || verdict == Ask && p.Code(language).Verdict == Ask {
		return []string{interpreters[language], fallback}
	}
	return []string{interpreters[language]}
}

// Terminal judges an interactive shell, whose commands no rule gets to see.
func (p *Policy) Terminal() Decision {
	return p.decide(func(l *layer) Decision {
		var rule string
		switch {
		case !l.shell:
			return l.shellEnabled()
		case slices.ContainsFunc(l.blockedPatterns.texts, func(text string) bool {
			return l.hasSudo || !slices.Contains(rootCommands, text)
		}):
			rule = "shell.blockedPatterns"
		default:
			rule = l.firstRuleBesidesBlocks()
			if rule == "" {
				return allow
			}
		}
		return l.deny(rule, "send each command as a shell operation",
			"what is typed in a terminal cannot be judged, and this space has rules for commands")
	})
}

func (l *layer) firstRuleBesidesBlocks() string {
	switch {
	case l.allowedCommands.restricts():
		return "shell.allowedCommands"
	case len(l.approvalRequired.rules) > 0:
		return "shell.approvalRequired"
	}
	return ""
}

// firstCommandRule names the first list that a command must pass, if there is one.
func (l *layer) firstCommandRule() string {
	if len(l.blockedPatterns.rules) > 0 {
		return "shell.blockedPatterns"
	}
	return l.firstRuleBesidesBlocks()
}

func (l *layer) shellEnabled() Decision {
	if l.shell {
		return allow
	}
	return l.denyDisabled("shell.enabled", "commands and code are turned off in this space",
		"use file operations instead, or ask the user for a space that can run commands")
}

// judgeCommands calls parse at most once, and only if a rule could apply.
func (p *Policy) judgeCommands(parse func() (*shellrule.Script, error)) Decision {
	if decision := p.decide((*layer).shellEnabled); decision.Verdict != Allow {
		return decision
	}
	var script *shellrule.Script
	return p.decide(func(l *layer) Decision {
		rule := l.firstCommandRule()
		if rule == "" {
			return allow
		}
		if script == nil {
			var err error
			if script, err = parse(); err != nil {
				return l.deny(rule, "correct the syntax and send it again, or split it into simpler commands",
					"the command does not parse, so it cannot be judged: %v", err)
			}
		}
		return l.judgeScript(script)
	})
}

const literalCommandHint = "write the command out in full, with its name and arguments as plain words"

func (l *layer) judgeScript(script *shellrule.Script) Decision {
	if found, ok := matching(script, l.blockedPatterns); ok {
		suggestion := fmt.Sprintf("do the work without %q", found.Pattern)
		if found.Doubt != "" {
			suggestion = literalCommandHint
		} else if !l.hasSudo && slices.Contains(rootCommands, found.Pattern) {
			suggestion += `: this space has no root, so install packages for the user or in the workspace, ` +
				`or create a space with "sudo": true`
		}
		return l.deny("shell.blockedPatterns", suggestion, "%s", describeMatch(found, "is blocked"))
	}
	if l.allowedCommands.restricts() {
		if found, ok := script.Outside(l.allowedCommands.rules); ok {
			suggestion := fmt.Sprintf("use only the allowed commands: %s", l.allowedCommands)
			if found.Doubt != "" {
				return l.deny("shell.allowedCommands", literalCommandHint+", and "+suggestion,
					"%.200q cannot be shown to be an allowed command: %s", found.Command, found.Doubt)
			}
			return l.deny("shell.allowedCommands", suggestion, "%.200q is not an allowed command", found.Command)
		}
	}
	if found, ok := matching(script, l.approvalRequired); ok {
		decision := l.deny("shell.approvalRequired", "wait for the answer, or do it in a way that needs no approval",
			"%s", describeMatch(found, "needs approval"))
		decision.Verdict = Ask
		return decision
	}
	return allow
}

func matching(script *shellrule.Script, patterns list[shellrule.Pattern]) (shellrule.Finding, bool) {
	if len(patterns.rules) == 0 {
		return shellrule.Finding{}, false
	}
	return script.Matching(patterns.rules)
}

func describeMatch(found shellrule.Finding, consequence string) string {
	if found.Doubt != "" {
		return fmt.Sprintf("%.200q may match %q, which %s: %s", found.Command, found.Pattern, consequence, found.Doubt)
	}
	return fmt.Sprintf("%.200q matches %q, which %s", found.Command, found.Pattern, consequence)
}
