package protocol

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
)

const (
	maxIDBytes = 256
	maxEdits   = 1000
	// maxSeconds keeps every duration and date far from overflow.
	maxSeconds = 10 * 365 * 24 * 60 * 60

	// Linux refuses to start a program with a variable of 128 KiB, or with
	// 2 MiB of them in all; a space's and a command's are added up.
	maxVariableBytes = 128<<10 - 1
	maxEnvBytes      = 512 << 10
	maxVariables     = 1000

	streamingHint = "send large files to PUT /v1/spaces/{id}/files/{path} as application/octet-stream"
)

// Validate checks the whole message. Its error is an *Error that names the
// first place at fault.
func (m Message) Validate() error { return m.validate().orNil() }

// Validate checks the message, its id and the options of its space.
func (o OneShot) Validate() error {
	err := cmp.Or(checkLabel("id", o.ID, maxIDBytes), o.validate())
	if err == nil && o.Space != nil {
		err = o.Space.validate().within("space")
	}
	return err.orNil()
}

func (m Message) validate() *Error {
	switch {
	case m.ProtocolVersion != "" && m.ProtocolVersion != Version:
		return Invalid("protocolVersion", "%s is not supported; use %q", quote(m.ProtocolVersion), Version)
	case m.Operations == nil:
		return Invalid("operations", "is required")
	case len(m.Operations) > MaxOperations:
		return tooMany(MaxOperations).within("operations")
	}
	firstWithID := map[string]int{}
	for i, operation := range m.Operations {
		err := operation.validate()
		if first, taken := firstWithID[operation.ID]; taken && err == nil {
			err = Invalid("id", "%s is already the id of operations[%d]", quote(operation.ID), first)
		}
		if err != nil {
			return err.within(fmt.Sprintf("operations[%d]", i))
		}
		if operation.ID != "" {
			firstWithID[operation.ID] = i
		}
	}
	return nil
}

func (o Operation) validate() *Error {
	own, err := o.Type.knownFields()
	if err != nil {
		return err
	}
	value := reflect.ValueOf(o)
	for _, member := range membersOf(value.Type()) {
		if indexOf(own, member.Name) < 0 && !isEmpty(value.FieldByIndex(member.index)) {
			return o.Type.unknownField(member.Name)
		}
	}
	if err := checkLabel("id", o.ID, maxIDBytes); err != nil {
		return err
	}
	if indexOf(own, "path") >= 0 {
		if o.Path == "" {
			return Invalid("path", "is required, and must not be empty")
		}
		if _, err := cleanPath(o.Path); err != nil {
			return err.within("path")
		}
		if o.Type == OpCreateFile && strings.HasSuffix(o.Path, "/") {
			return Invalid("path",
				"%s names a directory; give a file's name, and its directories are made", quote(o.Path))
		}
	}
	switch {
	case o.Encoding == Base64:
		_, err = o.Encoding.decode(o.Content)
	case o.Type == OpEditFile:
		err = checkEdits(o.Edits).within("edits")
	case o.Type == OpShell:
		err = o.validateShell()
	case o.Type == OpCode:
		err = o.validateCode()
	}
	return cmp.Or(err, o.Encoding.validate(), o.User.validate())
}

func (t OperationType) knownFields() ([]Field, *Error) {
	if fields := t.Fields(); fields != nil {
		return fields, nil
	}
	if t == "" {
		return nil, Invalid("type", "is required; %s", suggest(t, OperationTypes()))
	}
	return nil, Invalid("type", "unknown operation %s; %s", quote(t), suggest(t, OperationTypes()))
}

func (t OperationType) unknownField(name string) *Error {
	return Invalid(fieldPath(name), "is not a field of a %s operation; %s", t, suggest(name, fieldNames(t.Fields())))
}

func checkEdits(edits []Edit) *Error {
	if len(edits) == 0 {
		return Invalid("", "is required, and must hold at least one edit")
	}
	if len(edits) > maxEdits {
		return tooMany(maxEdits)
	}
	for i, edit := range edits {
		if edit.OldContent == "" {
			return Invalid(fmt.Sprintf("[%d].oldContent", i),
				"must not be empty; to replace a whole file, use createFile with overwrite")
		}
	}
	return nil
}

func checkEnv(env map[string]string) *Error {
	if len(env) > maxVariables {
		return tooMany(maxVariables)
	}
	total := 0
	for _, name := range slices.Sorted(maps.Keys(env)) {
		size := len(name) + len("=") + len(env[name])
		total += size
		switch {
		case !isIdentifier(name):
			return Invalid(fieldPath(name), "is not a variable name: use letters, digits and _, and no digit first")
		case strings.ContainsRune(env[name], 0):
			return Invalid(fieldPath(name), "holds a NUL character")
		case size > maxVariableBytes:
			return Invalid(fieldPath(name), "is over the limit of 128 KiB for one variable; put it in a file")
		}
	}
	if total > maxEnvBytes {
		return Invalid("", "is %d bytes, over the limit of %d KiB", total, maxEnvBytes>>10)
	}
	return nil
}

func isIdentifier(name string) bool {
	for i, c := range name {
		letter := c == '_' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
		if !letter && (i == 0 || c < '0' || c > '9') {
			return false
		}
	}
	return name != ""
}

// fieldPath formats a key that the caller chose as one step of an error's field path.
func fieldPath(key string) string {
	if isIdentifier(key) {
		return shorten(key)
	}
	return "[" + quote(key) + "]"
}

func tooMany(limit int) *Error { return Invalid("", "holds more than the limit of %d items", limit) }

// checkRange lets zero pass, since that asks for the default.
func checkRange[N int | int64 | float64](field string, value, least, most N) *Error {
	switch {
	case value == 0 || least <= value && value <= most:
		return nil
	case value > most:
		return Invalid(field, "must be at most %v, not %v", most, value)
	}
	return Invalid(field, "must be at least %v, not %v", least, value)
}
