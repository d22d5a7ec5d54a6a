package mcpserver

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"reflect"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// schemaOf adds to what the SDK infers: the tags enum, min and max.
func schemaOf[T any](isInput bool) *jsonschema.Schema {
	schema, err := jsonschema.For[T](nil)
	if err != nil {
		panic(err) // a mistake in T, which every start would show
	}
	refine(schema, reflect.TypeFor[T](), isInput)
	return schema
}

func refine(schema *jsonschema.Schema, t reflect.Type, isInput bool) {
	// Some models take no list of types, so null is left to dropNulls.
	if len(schema.Types) == 2 {
		schema.Type, schema.Types = schema.Types[1], nil
	}
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice:
		refine(cmp.Or(schema.Items, schema), t.Elem(), isInput)
	case reflect.Struct:
		if !isInput && schema.Type == "object" {
			schema.AdditionalProperties = nil // a later release may say more
		}
		for _, field := range reflect.VisibleFields(t) {
			if property := schema.Properties[jsonName(field)]; property != nil {
				refine(property, field.Type, isInput)
				constrain(property, field.Tag)
			}
		}
	}
}

func addProperty(object *jsonschema.Schema, name string, property *jsonschema.Schema) {
	if object.Properties == nil {
		object.Properties = map[string]*jsonschema.Schema{}
	}
	object.Properties[name], object.PropertyOrder = property, append(object.PropertyOrder, name)
}

// allowInstead makes object accept what other does too. No property may be in both.
func allowInstead(object, other *jsonschema.Schema) {
	for _, name := range other.PropertyOrder {
		addProperty(object, name, other.Properties[name])
	}
	object.AnyOf, object.Required = []*jsonschema.Schema{{Required: object.Required}, {Required: other.Required}}, nil
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

func constrain(property *jsonschema.Schema, tag reflect.StructTag) {
	for value := range strings.FieldsSeq(tag.Get("enum")) {
		property.Enum = append(property.Enum, value)
	}
	if least, err := strconv.ParseFloat(tag.Get("min"), 64); err == nil {
		property.Minimum = &least
	}
	if most, err := strconv.ParseFloat(tag.Get("max"), 64); err == nil {
		property.Maximum = &most
	}
}

// dropNulls takes an argument that is null for one that is absent, as models mean it.
func dropNulls(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		var arguments map[string]json.RawMessage
		if call, ok := request.(*mcp.CallToolRequest); ok && json.Unmarshal(call.Params.Arguments, &arguments) == nil {
			given := len(arguments)
			maps.DeleteFunc(arguments, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
			if arguments == nil {
				call.Params.Arguments = nil
			} else if len(arguments) < given {
				call.Params.Arguments, _ = json.Marshal(arguments) // it was JSON a moment ago
			}
		}
		return next(ctx, method, request)
	}
}
