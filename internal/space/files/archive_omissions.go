package files

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/agent-spaces/spaces/internal/policy"
	"github.com/agent-spaces/spaces/protocol"
)

// maxOmittedNameBytes bounds the names that an error lists for each cause.
// Clients look for that error in the last 64 KiB of a download.
const maxOmittedNameBytes = 4 << 10

// omissions are the entries that were left out of an archive.
type omissions struct {
	// denied were refused by the policy, the first of them with firstDenial.
	denied      nameList
	firstDenial policy.Denial
	// unreadable are those that the space's user may not read.
	unreadable nameList
}

// absorb notes a denial, and passes any other error on.
func (o *omissions) absorb(name string, err error) error {
	denied, ok := errors.AsType[policy.Denial](err)
	if !ok {
		return err
	}
	if o.denied.count == 0 {
		o.firstDenial = denied
	}
	o.denied.add(name)
	return nil
}

// err names what was left out, or is nil if nothing was.
func (o *omissions) err() error {
	count := o.denied.count + o.unreadable.count
	if count == 0 {
		return nil
	}
	details := map[string]any{"omitted": count, "paths": append(slices.Clone(o.denied.names), o.unreadable.names...)}
	unreadable := fmt.Sprintf("file permissions left %d of the entries out (%s)", o.unreadable.count, &o.unreadable)
	if o.denied.count == 0 {
		details["reason"] = string(protocol.ReasonPermissionDenied)
		return &protocol.Error{
			Code:    protocol.CodeForbidden,
			Message: unreadable + "; make them readable, as with chmod -R u+rX", Details: details,
		}
	}
	summary := o.firstDenial
	summary.Details, summary.Suggestion = details, fmt.Sprintf("%.500s", summary.Suggestion)
	summary.Reason = fmt.Sprintf("the policy left %d of the entries out (%s): %s",
		o.denied.count, &o.denied, summary.Reason)
	if o.unreadable.count > 0 {
		summary.Reason = unreadable + ", and " + summary.Reason
	}
	return summary
}

// A nameList counts names, and keeps those that fit in maxOmittedNameBytes.
type nameList struct {
	names, quoted []string
	count, size   int
}

func (l *nameList) add(name string) {
	l.count++
	name = path.Clean(name)
	if quoted := strconv.Quote(name); l.size+len(quoted) <= maxOmittedNameBytes {
		l.names, l.quoted = append(l.names, name), append(l.quoted, quoted)
		l.size += len(quoted)
	}
}

func (l *nameList) String() string {
	text := strings.Join(l.quoted, ", ")
	if more := l.count - len(l.names); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	return text
}
