package wire

import (
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A valueType is what the codec needs to know of a field's value, or of each of
// its items. The schema has all of it too, but spread over memory that a call
// finds cold, which costs more than the rest of the encoding.
type valueType struct {
	kind   protoreflect.Kind
	format eipv1.Format_Enum
	enum   enumNames
	// object is nil unless the value is a message, and no timestamp. It is lazy because messages may nest themselves.
	object func() *shape
}

func valueTypeOf(field protoreflect.FieldDescriptor, rules *eipv1.FieldRules, d Dialect) valueType {
	if field.IsMap() {
		field, rules = field.MapValue(), nil
	}
	t := valueType{kind: field.Kind(), format: rules.GetFormat()}
	if enum := field.Enum(); enum != nil {
		t.enum = namesOf(enum)
	} else if message := field.Message(); message != nil && message.FullName() != timestampMessage {
		t.object = sync.OnceValue(func() *shape { return shapeOf(message, d) })
	}
	return t
}

// enumNames spell an enum's values. The first is the zero value, which JSON cannot name.
type enumNames []enumName

type enumName struct {
	number protoreflect.EnumNumber
	text   string
}

func namesOf(enum protoreflect.EnumDescriptor) enumNames {
	names := make(enumNames, enum.Values().Len())
	for i := range names {
		value := enum.Values().Get(i)
		names[i] = enumName{value.Number(), strings.ToLower(string(value.Name()))}
	}
	return names
}

func (names enumNames) text(number protoreflect.EnumNumber) string {
	if i := slices.IndexFunc(names, func(n enumName) bool { return n.number == number }); i >= 0 {
		return names[i].text
	}
	return "unspecified"
}

// find returns the value that matches, or an error that lists those that could.
func (names enumNames) find(matches func(enumName) bool) (protoreflect.EnumNumber, error) {
	if i := slices.IndexFunc(names, matches); i > 0 {
		return names[i].number, nil
	}
	var texts []string
	for _, name := range names[1:] {
		texts = append(texts, name.text)
	}
	return 0, notOneOf(texts)
}
