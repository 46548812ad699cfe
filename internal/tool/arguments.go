package tool

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A kind is a parameter's type in a schema, and what an error calls it.
type kind struct {
	schemaType, wanted string
}

var (
	text    = kind{"string", "a string that is not empty"}
	anyText = kind{"string", "a string"}
	seconds = kind{"number", "a number of seconds, such as 60"}
	ordinal = kind{"integer", "a whole number from 1 up"}
	flag    = kind{"boolean", "true or false"}
)

type parameter struct {
	name, description string
	kind              kind
	required          bool
}

// Schema returns the JSON Schema of the tool's arguments. Its properties keep
// their order, which is the order in which a model writes them.
func (t Tool) Schema() json.RawMessage {
	var properties, required []string
	for _, p := range t.parameters {
		// Strings always encode.
		property, _ := json.Marshal(map[string]string{"type": p.kind.schemaType, "description": p.description})
		properties = append(properties, fmt.Sprintf("%q:%s", p.name, property))
		if p.required {
			required = append(required, strconv.Quote(p.name))
		}
	}
	return fmt.Appendf(nil, `{"type":"object","properties":{%s},"required":[%s],"additionalProperties":false}`,
		strings.Join(properties, ","), strings.Join(required, ","))
}

// decode refuses an unknown argument, since the call would not do what it says.
func (t Tool) decode(arguments json.RawMessage, fields map[string]any) error {
	var given map[string]any
	if len(arguments) > 0 && json.Unmarshal(arguments, &given) != nil {
		return errors.New("the arguments must be one JSON object")
	}
	var names []string
	for _, p := range t.parameters {
		names = append(names, p.name)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) {
			return fmt.Errorf("%s has no argument %.80q; it takes %s", t.Name, name, strings.Join(names, ", "))
		}
	}
	for _, p := range t.parameters {
		if value := given[p.name]; (value != nil || p.required) && !p.assign(value, fields[p.name]) {
			return fmt.Errorf("%s needs %q to be %s", t.Name, p.name, p.kind.wanted)
		}
	}
	return nil
}

// assign also takes a number or a boolean in quotes, as small models write them.
func (p parameter) assign(value, field any) (ok bool) {
	const maxSeconds = 365 * 24 * 60 * 60
	switch field := field.(type) {
	case *string:
		*field, ok = value.(string)
		return ok && (p.kind == anyText || strings.TrimSpace(*field) != "")
	case *bool:
		parsed, err := strconv.ParseBool(fmt.Sprint(value))
		*field = parsed
		return err == nil
	case *int:
		parsed, err := strconv.ParseFloat(fmt.Sprint(value), 64) // which prints a million as 1e+06
		*field = int(min(parsed, 1<<53))
		return err == nil && parsed > 0 && parsed == math.Trunc(parsed)
	case *time.Duration:
		parsed, err := strconv.ParseFloat(fmt.Sprint(value), 64)
		*field = time.Duration(min(parsed, maxSeconds) * float64(time.Second))
		return err == nil && parsed >= 0
	}
	return false
}
