package llm

import (
	"bytes"
	"encoding/json"
	"slices"
)

// An object is a JSON object that keeps its order, which is the order in which a model writes.
type object []member

type member struct {
	name  string
	value json.RawMessage
}

func parseObject(text json.RawMessage) (o object, ok bool) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return nil, false
	}
	for decoder.More() {
		var m member
		token, _ := decoder.Token()
		m.name, ok = token.(string)
		if !ok || decoder.Decode(&m.value) != nil {
			return nil, false
		}
		o = append(o, m)
	}
	return o, true
}

func (o object) get(name string) json.RawMessage {
	for _, m := range o {
		if m.name == name {
			return m.value
		}
	}
	return nil
}

func (o object) withDefault(name, value string) object {
	if o.get(name) != nil {
		return o
	}
	return append(o, member{name, json.RawMessage(value)})
}

func (o object) without(names ...string) object {
	return slices.DeleteFunc(o, func(m member) bool { return slices.Contains(names, m.name) })
}

// allows reports whether a schema's type is kind, or a list that holds it.
func (o object) allows(kind string) bool { return bytes.Contains(o.get("type"), []byte(`"`+kind+`"`)) }

func (o object) encode() json.RawMessage {
	text := []byte{'{'}
	for i, m := range o {
		if i > 0 {
			text = append(text, ',')
		}
		name, _ := json.Marshal(m.name)
		text = append(append(append(text, name...), ':'), m.value...)
	}
	return append(text, '}')
}

// rewriteSchema applies change to a schema and to every schema within it.
func rewriteSchema(schema json.RawMessage, change func(object) object) json.RawMessage {
	o, ok := parseObject(schema)
	if !ok {
		return schema
	}
	for i, m := range o {
		switch m.name {
		case "items", "additionalProperties":
			o[i].value = rewriteSchema(m.value, change)
		case "properties", "$defs", "definitions":
			named, _ := parseObject(m.value)
			for j := range named {
				named[j].value = rewriteSchema(named[j].value, change)
			}
			o[i].value = named.encode()
		case "anyOf", "oneOf", "allOf", "prefixItems":
			var list []json.RawMessage
			if json.Unmarshal(m.value, &list) == nil {
				for j := range list {
					list[j] = rewriteSchema(list[j], change)
				}
				o[i].value, _ = json.Marshal(list)
			}
		}
	}
	return change(o).encode()
}

// toolSchema spells out what JSON Schema lets a tool leave unsaid, and providers do not.
func toolSchema(input json.RawMessage) json.RawMessage {
	root, _ := parseObject(input)
	root = root.without("$schema").withDefault("type", `"object"`).withDefault("properties", "{}")
	return rewriteSchema(root.encode(), func(o object) object {
		if o.allows("array") {
			return o.withDefault("items", "{}")
		}
		return o
	})
}

// strictSchema fits a schema to providers that enforce only a part of JSON
// Schema. What it drops is still in the prompt, and still checked by Structured.
// With closed, no object takes unnamed properties; with total, none has optional ones.
func strictSchema(schema json.RawMessage) (_ json.RawMessage, closed, total bool) {
	closed, total = true, true
	schema = rewriteSchema(schema, func(o object) object {
		o = o.without("$schema", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf",
			"minLength", "maxLength", "pattern", "format", "minItems", "maxItems", "uniqueItems", "default")
		if !o.allows("object") {
			return o
		}
		properties, _ := parseObject(o.get("properties"))
		if len(properties) > 0 {
			o = o.withDefault("additionalProperties", "false")
		}
		var required []string
		_ = json.Unmarshal(o.get("required"), &required) // Without the list, nothing is required.
		closed = closed && string(o.get("additionalProperties")) == "false"
		total = total && len(required) == len(properties)
		return o
	})
	return schema, closed, total
}

func compact(text json.RawMessage) string {
	var short bytes.Buffer
	if json.Compact(&short, text) != nil {
		return string(text)
	}
	return short.String()
}
