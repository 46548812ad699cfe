package policy

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/agent-spaces/spaces/internal/policy/shellrule"
	"github.com/agent-spaces/spaces/protocol"
)

const (
	maxRules      = 1000 // in one list
	maxRuleBytes  = 1024
	longestMillis = 365 * 24 * 60 * 60 * 1000
)

// A layer is one set of compiled rules. The zero one denies everything.
type layer struct {
	isCeiling bool
	// presetBlocks says that blockedPatterns are a preset's own, and hasSudo that the space has a root to become.
	presetBlocks, hasSudo bool
	// missing is the name of the policy that this layer stands in for.
	missing string

	files, readOnly            bool
	maxFileSize                int64
	allowedPaths, blockedPaths list[pathRule]

	shell                                              bool
	allowedCommands, blockedPatterns, approvalRequired list[shellrule.Pattern]
	timeouts                                           timeouts

	network                        bool
	allowedDomains, blockedDomains list[domainRule]
	// asksHosts gives the verdict Ask for a host that is neither allowed nor blocked.
	asksHosts bool
}

// A list holds rules with the texts that they came from.
type list[R any] struct {
	rules []R
	texts []string
}

// restricts reports whether an allow list limits anything. An empty one allows nothing.
func (l list[R]) restricts() bool { return l.texts != nil }

// String names the first rules, for a suggestion.
func (l list[R]) String() string {
	const shown = 12
	switch {
	case len(l.texts) == 0:
		return "none"
	case len(l.texts) > shown:
		return fmt.Sprintf("%s and %d more", strings.Join(l.texts[:shown], ", "), len(l.texts)-shown)
	}
	return strings.Join(l.texts, ", ")
}

// A compiler remembers the first error, which names its field under place.
type compiler struct {
	place string
	err   error
}

func (c *compiler) fail(field, format string, args ...any) {
	if c.err == nil {
		c.err = protocol.Invalid(c.place+"."+field, format, args...)
	}
}

func compileList[R any](c *compiler, field string, texts []string, parse func(string) (R, error)) list[R] {
	if len(texts) > maxRules {
		c.fail(field, "holds %d rules, over the limit of %d", len(texts), maxRules)
		return list[R]{}
	}
	compiled := list[R]{rules: make([]R, len(texts)), texts: slices.Clone(texts)}
	for i, text := range texts {
		var err error
		if len(text) > maxRuleBytes {
			err = fmt.Errorf("it has %d bytes, over the limit of %d", len(text), maxRuleBytes)
		} else {
			compiled.rules[i], err = parse(text)
		}
		if err != nil {
			c.fail(fmt.Sprintf("%s[%d]", field, i), "%.80q is not a valid rule: %v", text, err)
			break
		}
	}
	return compiled
}

func (c *compiler) duration(field string, millis *int64) time.Duration {
	if millis == nil {
		return 0
	}
	if *millis < 1 || *millis > longestMillis {
		c.fail(field, "must be between 1 and %d ms (a year), not %d", int64(longestMillis), *millis)
	}
	return time.Duration(*millis) * time.Millisecond
}

// compile checks fields, of which an unset one bounds nothing. Its error names a field under place.
func compile(place string, fields protocol.PolicyOverrides) (*layer, error) {
	c := &compiler{place: place}
	files, shell, network := fields.Filesystem, fields.Shell, fields.Network
	l := &layer{
		files:        valueOr(files.Enabled, true),
		readOnly:     valueOr(files.ReadOnly, false),
		maxFileSize:  valueOr(files.MaxFileSize, math.MaxInt64),
		allowedPaths: compileList(c, "filesystem.allowedPaths", files.AllowedPaths, parsePathRule),
		blockedPaths: compileList(c, "filesystem.blockedPaths", files.BlockedPaths, parsePathRule),

		shell:            valueOr(shell.Enabled, true),
		allowedCommands:  compileList(c, "shell.allowedCommands", shell.AllowedCommands, shellrule.ParsePattern),
		blockedPatterns:  compileList(c, "shell.blockedPatterns", shell.BlockedPatterns, shellrule.ParsePattern),
		approvalRequired: compileList(c, "shell.approvalRequired", shell.ApprovalRequired, shellrule.ParsePattern),
		timeouts: timeouts{
			c.duration("shell.timeout", shell.Timeout), c.duration("shell.maxTimeout", shell.MaxTimeout),
		},

		network:        valueOr(network.Enabled, true),
		allowedDomains: compileList(c, "network.allowedDomains", network.AllowedDomains, parseAllowedDomain),
		blockedDomains: compileList(c, "network.blockedDomains", network.BlockedDomains, parseBlockedDomain),
	}
	if l.maxFileSize < 0 {
		c.fail("filesystem.maxFileSize", "must be 0 or more bytes, not %d", l.maxFileSize)
	}
	if slices.Contains(shell.AllowedCommands, "*") {
		l.allowedCommands = list[shellrule.Pattern]{}
	}
	if slices.Contains(files.AllowedPaths, "*") &&
		!slices.ContainsFunc(l.allowedPaths.rules, func(r pathRule) bool { return r.negated }) {
		l.allowedPaths = list[pathRule]{}
	}
	return l, c.err
}

func valueOr[T any](value *T, otherwise T) T { return *cmp.Or(value, &otherwise) }
