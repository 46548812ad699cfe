package rest

import (
	"reflect"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/agent-spaces/spaces/protocol"
)

const schemaPrefix = "#/components/schemas/"

// schemas derives JSON Schemas from Go types.
type schemas struct{ huma.Registry }

func newSchemas() schemas {
	s := schemas{huma.NewMapRegistry(schemaPrefix, huma.DefaultSchemaNamer)}
	operations := s.union(protocol.Operation{})
	for _, name := range protocol.OperationTypes() {
		operations.add(string(name), name.Fields())
	}
	events := s.union(protocol.Event{})
	for _, name := range protocol.EventTypes() {
		events.add(string(name), name.Fields())
	}
	volumes := s.SchemaFromRef(s.of(protocol.SpaceOptions{}).Ref).Properties["volumes"]
	volumes.Items = &huma.Schema{
		AnyOf: []*huma.Schema{{Type: huma.TypeString, Description: "A volume's name."}, volumes.Items},
	}
	return s
}

// of returns the schema of value's type, as a reference if that is a struct.
func (s schemas) of(value any) *huma.Schema {
	schema := s.Schema(reflect.TypeOf(value), true, "")
	schema.Nullable = false
	return schema
}

// envelope returns the schema of a success that holds one of the given types.
func (s schemas) envelope(data []any) *huma.Schema {
	inner := &huma.Schema{}
	for _, value := range data {
		inner.AnyOf = append(inner.AnyOf, s.of(value))
	}
	if len(data) == 1 {
		inner = inner.AnyOf[0]
	}
	return &huma.Schema{
		Type:       huma.TypeObject,
		Properties: map[string]*huma.Schema{"data": inner, "meta": s.of(meta{})},
		Required:   []string{"data", "meta"},
	}
}

// forbidNullArrays corrects huma's guess that any slice may be nil.
func (s schemas) forbidNullArrays() {
	for _, schema := range s.Map() {
		for _, property := range schema.Properties {
			if property.Type == huma.TypeArray {
				property.Nullable = false
			}
		}
	}
}

// allowNewFields opens a response's schema and all that it refers to, so that a
// client generated today takes the fields of a later server.
func (s schemas) allowNewFields(schema *huma.Schema) {
	if schema == nil {
		return
	}
	if schema.Ref != "" {
		schema = s.SchemaFromRef(schema.Ref)
	}
	if schema.AdditionalProperties == false {
		schema.AdditionalProperties = nil
	}
	s.allowNewFields(schema.Items)
	for _, property := range schema.Properties {
		s.allowNewFields(property)
	}
	for _, variant := range append(schema.OneOf, schema.AnyOf...) {
		s.allowNewFields(variant)
	}
}

// A union is a Go struct whose type field decides which other fields apply.
type union struct {
	schemas    schemas
	name       string
	schema     *huma.Schema
	properties map[string]*huma.Schema
}

func (s schemas) union(value any) union {
	ref := s.of(value).Ref
	u := union{schemas: s, name: strings.TrimPrefix(ref, schemaPrefix), schema: s.SchemaFromRef(ref)}
	u.properties = u.schema.Properties
	*u.schema = huma.Schema{Discriminator: &huma.Discriminator{PropertyName: "type", Mapping: map[string]string{}}}
	return u
}

func (u union) add(typeName string, fields []protocol.Field) {
	variant := &huma.Schema{Type: huma.TypeObject, Properties: map[string]*huma.Schema{}, AdditionalProperties: false}
	for _, field := range fields {
		variant.Properties[field.Name] = u.properties[field.Name]
		if field.Presence == protocol.Required {
			variant.Required = append(variant.Required, field.Name)
		}
	}
	variant.Properties["type"] = &huma.Schema{Type: huma.TypeString, Enum: []any{typeName}}
	name := strings.ToUpper(typeName[:1]) + typeName[1:] + u.name
	u.schemas.Map()[name] = variant
	u.schema.OneOf = append(u.schema.OneOf, &huma.Schema{Ref: schemaPrefix + name})
	u.schema.Discriminator.Mapping[typeName] = schemaPrefix + name
}
