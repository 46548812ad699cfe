package rest

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agent-spaces/spaces/protocol"
)

// A parameter declares a part of a query string, for checking and for the OpenAPI document.
type parameter struct {
	name, description string
	kind              parameterKind
	choices           []string
	minimum, maximum  int
	required          bool
}

type parameterKind int

const (
	boolean parameterKind = iota
	integer
	choice
	// The handler checks a freeText.
	freeText
	// A family is any number of parameters called name.KEY.
	family
)

// A query is a query string that has been checked against its route.
type query url.Values

// parseQuery refuses what it does not know: a mistyped filter that was ignored
// would list everything, to a script that may be about to delete the list.
func parseQuery(raw string, known []parameter) (query, error) {
	values, err := url.ParseQuery(raw)
	if err != nil {
		return nil, protocol.Errorf(protocol.CodeValidation, "the query string is malformed: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		i := slices.IndexFunc(known, func(p parameter) bool { return p.covers(name) })
		switch {
		case i < 0:
			return nil, protocol.Invalid(name, "unknown query parameter; this route takes %s", parameterNames(known))
		case len(values[name]) > 1:
			return nil, protocol.Invalid(name, "is given twice")
		}
		if err := known[i].check(name, values.Get(name)); err != nil {
			return nil, err
		}
	}
	for _, p := range known {
		if p.required && !values.Has(p.name) {
			return nil, p.check(p.name, "") // which says what to give
		}
	}
	return query(values), nil
}

func (p parameter) covers(name string) bool {
	if p.kind == family {
		key, ok := strings.CutPrefix(name, p.name+".")
		return ok && key != ""
	}
	return name == p.name
}

func (p parameter) check(name, value string) error {
	switch p.kind {
	case boolean:
		if _, err := strconv.ParseBool(value); err != nil {
			return protocol.Invalid(name, "must be true or false, not %.40q", value)
		}
	case integer:
		if number, err := strconv.Atoi(value); err != nil || number < p.minimum || number > p.maximum {
			return protocol.Invalid(name,
				"must be a whole number from %d to %d, not %.40q", p.minimum, p.maximum, value)
		}
	case choice:
		if !slices.Contains(p.choices, value) {
			return protocol.Invalid(name, "must be one of %s, not %.40q", strings.Join(p.choices, ", "), value)
		}
	case family:
		if both := name + "=" + value; !utf8.ValidString(both) || strings.ContainsRune(both, 0) {
			return protocol.Invalid(name, "must be UTF-8 without NUL characters")
		}
	}
	return nil
}

func parameterNames(parameters []parameter) string {
	if len(parameters) == 0 {
		return "none"
	}
	names := make([]string, len(parameters))
	for i, p := range parameters {
		names[i] = p.name
		if p.kind == family {
			names[i] += ".KEY"
		}
	}
	return strings.Join(names, ", ")
}

func (q query) text(name string) string { return url.Values(q).Get(name) }

func (q query) boolean(name string) bool {
	value, _ := strconv.ParseBool(q.text(name))
	return value
}

func (q query) integer(name string) int {
	value, _ := strconv.Atoi(q.text(name))
	return value
}

func (q query) family(name string) map[string]string {
	members := map[string]string{}
	for full := range q {
		if key, ok := strings.CutPrefix(full, name+"."); ok {
			members[key] = q.text(full)
		}
	}
	return members
}
