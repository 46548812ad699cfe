package protocol

import (
	"bytes"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A Field is a JSON field of one type of operation or event.
type Field struct {
	Name     string
	Presence Presence
}

// Presence says when a field stands in the JSON form.
type Presence int

// The kinds of presence.
const (
	// Optional fields are left out when they are zero.
	Optional Presence = iota
	// Required fields are always there.
	Required
	// Result fields are always there in an event whose operation was carried
	// out, and optional in one that has an Error.
	Result
)

// A kind is a type of operation, with the fields of the operation and of its event.
type kind struct {
	name             OperationType
	operation, event []Field
}

// kinds is the one definition of which fields belong to which type. Decoding,
// validation, the JSON form and the OpenAPI document all read it.
var kinds = []kind{
	{OpMessage, []Field{{"content", Required}}, nil},
	{
		OpCreateFile,
		[]Field{
			{"path", Required}, {"content", Required}, {"encoding", Optional}, {"overwrite", Optional},
			{"user", Optional},
		},
		[]Field{{"path", Required}, {"bytesWritten", Result}, {"details", Optional}},
	},
	{
		OpReadFile,
		[]Field{{"path", Required}, {"encoding", Optional}, {"user", Optional}},
		[]Field{{"path", Required}, {"content", Result}, {"encoding", Result}, {"size", Result}, {"details", Optional}},
	},
	{
		OpEditFile,
		[]Field{{"path", Required}, {"edits", Required}, {"user", Optional}},
		[]Field{{"path", Required}, {"editsApplied", Result}, {"details", Optional}},
	},
	{OpDeleteFile, []Field{{"path", Required}, {"user", Optional}}, []Field{{"path", Required}, {"details", Optional}}},
	{
		OpShell,
		[]Field{
			{"command", Optional}, {"argv", Optional}, {"cwd", Optional}, {"env", Optional}, {"user", Optional},
			{"session", Optional}, {"fromSession", Optional},
			{"stdin", Optional}, {"stdinBase64", Optional}, {"openStdin", Optional}, {"timeout", Optional},
		},
		[]Field{
			{"command", Required}, {"exitCode", Result}, {"stdout", Result}, {"stderr", Result},
			{"stdoutBase64", Optional}, {"stderrBase64", Optional}, {"durationMs", Result},
			{"timedOut", Result}, {"outOfMemory", Result}, {"diskFull", Result},
			{"truncated", Result}, {"blockedHosts", Optional}, {"warm", Optional}, {"sessionRestarted", Optional},
		},
	},
	{
		OpCode,
		[]Field{{"code", Required}, {"language", Optional}, {"context", Optional}, {"timeout", Optional}},
		[]Field{
			{"stdout", Result}, {"stderr", Result}, {"stdoutBase64", Optional}, {"stderrBase64", Optional},
			{"results", Result}, {"outputs", Optional}, {"exception", Optional}, {"kernel", Result},
			{"kernelRestarted", Result}, {"durationMs", Result},
			{"timedOut", Result}, {"outOfMemory", Result}, {"truncated", Result},
			{"blockedHosts", Optional}, {"warm", Optional},
		},
	},
}

var (
	operationFields = []Field{{"type", Required}, {"id", Optional}}
	eventFields     = []Field{
		{"type", Required}, {"timestamp", Required}, {"operationId", Optional},
		{"success", Required}, {"error", Optional},
	}
	// otherEvents are those that are not an operation's own.
	otherEvents = []kind{
		{
			name: OperationType(EventPolicyDenied), event: []Field{
				{"operationType", Required}, {"rule", Required}, {"reason", Required}, {"suggestion", Optional},
			},
		},
		{
			name: OperationType(EventApprovalRequired), event: []Field{
				{"operationType", Required}, {"reason", Required}, {"details", Required},
			},
		},
		{name: OperationType(EventError), event: []Field{{"category", Required}, {"message", Required}}},
	}
	eventKinds = slices.Concat(kinds, otherEvents)
)

// OperationTypes lists the types of operation.
func OperationTypes() []OperationType {
	types := make([]OperationType, len(kinds))
	for i, kind := range kinds {
		types[i] = kind.name
	}
	return types
}

// EventTypes lists the types of event.
func EventTypes() []EventType {
	var types []EventType
	for _, kind := range eventKinds {
		types = append(types, EventType(kind.name))
	}
	return types
}

// Fields lists the fields of an operation of this type. It is nil for an unknown type.
func (t OperationType) Fields() []Field {
	for _, kind := range kinds {
		if kind.name == t {
			return slices.Concat(operationFields, kind.operation)
		}
	}
	return nil
}

// Fields lists the fields of an event of this type. It is nil for an unknown type.
func (t EventType) Fields() []Field {
	for _, kind := range eventKinds {
		if EventType(kind.name) == t {
			return slices.Concat(eventFields, kind.event)
		}
	}
	return nil
}

// MarshalJSON keeps the required fields of the operation's type even when they
// are empty. A field of another type is kept too if it is set, so that the
// server refuses the mistake and nothing is silently dropped.
func (o Operation) MarshalJSON() ([]byte, error) {
	own := o.Type.Fields()
	return marshalFields(reflect.ValueOf(o), func(name string, zero bool) bool {
		return !zero || slices.Contains(own, Field{name, Required})
	})
}

// MarshalJSON writes exactly the fields of the event's type. An event of a type
// from a newer server keeps whatever it has.
func (e Event) MarshalJSON() ([]byte, error) {
	e.Timestamp = e.Timestamp.UTC()
	own := e.Type.Fields()
	return marshalFields(reflect.ValueOf(e), func(name string, zero bool) bool {
		if own == nil {
			return !zero || slices.Contains(eventFields, Field{name, Required})
		}
		i := indexOf(own, name)
		return i >= 0 && (!zero || own[i].Presence == Required || own[i].Presence == Result && e.Error == "")
	})
}

func marshalFields(value reflect.Value, keep func(name string, zero bool) bool) ([]byte, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	out.WriteByte('{')
	for _, member := range membersOf(value.Type()) {
		field := value.FieldByIndex(member.index)
		if !keep(member.Name, isEmpty(field)) {
			continue
		}
		if out.Len() > 1 {
			out.WriteByte(',')
		}
		out.WriteString(`"` + member.Name + `":`)
		if err := encoder.Encode(field.Interface()); err != nil {
			return nil, err
		}
		out.Truncate(out.Len() - len("\n"))
	}
	out.WriteByte('}')
	return out.Bytes(), nil
}

func isEmpty(value reflect.Value) bool {
	if kind := value.Kind(); kind == reflect.Map || kind == reflect.Slice {
		return value.Len() == 0
	}
	return value.IsZero()
}

func indexOf(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(field Field) bool { return field.Name == name })
}

// A member is a struct field as JSON sees it.
type member struct {
	Field
	index []int
	tag   reflect.StructTag
}

var membersByType sync.Map

// membersOf lists a struct's JSON fields. One that is not omitted when empty is required.
func membersOf(structType reflect.Type) []member {
	if known, ok := membersByType.Load(structType); ok {
		return known.([]member)
	}
	var members []member
	for _, field := range reflect.VisibleFields(structType) {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "" || name == "-" {
			continue
		}
		presence := Required
		if strings.Contains(options, "omit") {
			presence = Optional
		}
		members = append(members, member{Field{name, presence}, field.Index, field.Tag})
	}
	membersByType.Store(structType, members)
	return members
}
