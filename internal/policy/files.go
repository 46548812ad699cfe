package policy

import (
	"fmt"
	"slices"
)

// Access is what a request does with a path.
type Access int

// The kinds of access.
const (
	Read Access = iota
	Write
)

// ReadOnly reports whether the workspace is mounted so.
func (p *Policy) ReadOnly() bool {
	return slices.ContainsFunc(p.layers, func(l *layer) bool { return l.readOnly })
}

// HasPathRules reports whether Path depends on the path.
func (p *Policy) HasPathRules() bool {
	return slices.ContainsFunc(p.layers, func(l *layer) bool {
		return l.readOnly || l.allowedPaths.restricts() || len(l.blockedPaths.rules) > 0
	})
}

// InWorkdir returns the policy with its path rules relative to a space's workdir. The ceiling's stay
// relative to /workspace, or a caller could move them by its choice of workdir.
func (p *Policy) InWorkdir(workdir string) *Policy {
	moved := *p
	moved.workdir = workdir
	return &moved
}

// Path judges a clean, absolute path in the space, which may hold any bytes.
func (p *Policy) Path(path string, access Access, isDir bool) Decision {
	return p.decide(func(l *layer) Decision {
		if !l.files {
			return l.denyDisabled("filesystem.enabled", "file operations are turned off in this space",
				"work without file operations, or ask the user for a space that has them")
		}
		if l.readOnly && access == Write && !within(path, tmp) && !within(path, agentHome) && !within(path, rootHome) {
			return l.deny("filesystem.readOnly", "write under /tmp instead, or give the content in your answer",
				"%.200q is read-only, as all is but /tmp, /home/agent and /root", path)
		}
		if l.isCeiling || p.workdir == "" {
			return l.judgePath(path, isDir, workspace)
		}
		return l.judgePath(path, isDir, p.workdir)
	})
}

func (l *layer) judgePath(path string, isDir bool, workdir string) Decision {
	at := splitPath(path, isDir, workdir)
	if i := blockedBy(l.blockedPaths.rules, at); i >= 0 {
		pattern := l.blockedPaths.texts[i]
		return l.deny("filesystem.blockedPaths",
			fmt.Sprintf("use a path that does not match %q, or ask the user for what you need from it", pattern),
			"%.200q matches %q, which is blocked", path, pattern)
	}
	if l.allowedPaths.restricts() && !allowedBy(l.allowedPaths.rules, at) {
		return l.deny("filesystem.allowedPaths", fmt.Sprintf("use only the allowed paths: %s", l.allowedPaths),
			"%.200q is not an allowed path", path)
	}
	return allow
}

// FileSize judges a file that passes through the API, either way. It allocates nothing when it allows.
func (p *Policy) FileSize(size int64) Decision {
	return p.decide(func(l *layer) Decision {
		if size <= l.maxFileSize {
			return allow
		}
		return l.deny("filesystem.maxFileSize",
			fmt.Sprintf("use files of at most %d bytes, splitting this one if need be", l.maxFileSize),
			"the file is over the limit of %d bytes", l.maxFileSize)
	})
}
