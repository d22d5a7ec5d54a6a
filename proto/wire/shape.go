package wire

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A shape is how one message looks as a JSON object in one dialect.
type shape struct {
	// members are sorted by name, which makes every encoding canonical.
	members []member
	// inlined are the message fields whose members sit directly in this object.
	inlined []protoreflect.FieldDescriptor
	// bareList means that there is no object, only the array of the one member.
	bareList bool
	// isContext marks the call context, which a request's digest leaves out.
	isContext bool

	// A union has no members of its own: its tag picks one of the variants.
	tag      string
	oneof    protoreflect.OneofDescriptor
	variants map[string]*shape
}

// A member is one name in a JSON object: a field, or a constant.
type member struct {
	name     string
	required bool
	constant string // valid when field is nil
	field    protoreflect.FieldDescriptor
	rules    *eipv1.FieldRules
	within   protoreflect.FieldDescriptor // the inlined field that holds field, if any

	valueType
	isList, isMap bool
	byDefault     protoreflect.Value // invalid unless the schema gives a default
}

func fieldMember(name string, required bool, field, within protoreflect.FieldDescriptor, rules *eipv1.FieldRules, d Dialect) member {
	mb := member{
		name: name, required: required, field: field, rules: rules, within: within,
		valueType: valueTypeOf(field, rules, d), isList: field.IsList(), isMap: field.IsMap(),
	}
	if field.HasDefault() {
		mb.byDefault = field.Default()
	}
	return mb
}

type shapeKey struct {
	message protoreflect.MessageDescriptor
	dialect Dialect
}

// shapes are built on first use, so that start-up pays for none.
var shapes = struct {
	sync.RWMutex
	built map[shapeKey]*shape
}{built: map[shapeKey]*shape{}}

func shapeOf(message protoreflect.MessageDescriptor, d Dialect) *shape {
	key := shapeKey{message, d}
	shapes.RLock()
	s := shapes.built[key]
	shapes.RUnlock()
	if s == nil {
		s = buildShape(message, d)
		shapes.Lock()
		shapes.built[key] = s
		shapes.Unlock()
	}
	return s
}

func buildShape(message protoreflect.MessageDescriptor, d Dialect) *shape {
	declared := option[*eipv1.Shape](message, eipv1.E_Shape)
	tag := declared.GetUnionTag()
	if tag == "" {
		s := &shape{bareList: declared.GetBareList(), isContext: message.FullName() == contextMessage}
		s.addMessage(message, nil, d)
		return s.sorted()
	}
	union := &shape{tag: tag, oneof: message.Oneofs().Get(0), variants: map[string]*shape{}}
	for i := range union.oneof.Fields().Len() {
		field := union.oneof.Fields().Get(i)
		variant := &shape{members: []member{{name: tag, required: true, constant: string(field.Name())}}}
		if field.Message() != nil {
			variant.inline(field, d)
		} else {
			variant.members = append(variant.members, fieldMember(string(field.Name()), true, field, nil, rulesOf(field), d))
		}
		union.variants[string(field.Name())] = variant.sorted()
	}
	return union
}

func (s *shape) addMessage(message protoreflect.MessageDescriptor, within protoreflect.FieldDescriptor, d Dialect) {
	if name, value, ok := strings.Cut(option[*eipv1.Shape](message, eipv1.E_Shape).GetConstant(), "="); ok {
		s.members = append(s.members, member{name: name, required: true, constant: value})
	}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		switch rules := rulesOf(field); {
		case !d.has(rules.GetSince(), rules.GetUntil(), rules.GetExtension()):
		case d.Version <= rules.GetInlineUntil():
			s.inline(field, d)
		default:
			name := cmp.Or(rules.GetName(), string(field.Name()))
			s.members = append(s.members, fieldMember(name, isRequired(field, rules), field, within, rules, d))
		}
	}
}

func (s *shape) inline(field protoreflect.FieldDescriptor, d Dialect) {
	s.inlined = append(s.inlined, field)
	s.addMessage(field.Message(), field, d)
}

func (s *shape) sorted() *shape {
	slices.SortFunc(s.members, func(a, b member) int { return cmp.Compare(a.name, b.name) })
	return s
}

// index returns which member has name, or -1.
func (s *shape) index(name []byte) int {
	for i := range s.members {
		if s.members[i].name == string(name) {
			return i
		}
	}
	return -1
}

// chosen returns the shape that m has: s itself, or m's variant if s is a
// union. It is nil for a union with no variant set.
func (s *shape) chosen(m protoreflect.Message) *shape {
	if s.oneof == nil {
		return s
	}
	if field := m.WhichOneof(s.oneof); field != nil {
		return s.variants[string(field.Name())]
	}
	return nil
}

// holder returns the message within m that has the member's field.
func (mb *member) holder(m protoreflect.Message) protoreflect.Message {
	if mb.within == nil {
		return m
	}
	return m.Get(mb.within).Message()
}

func rulesOf(field protoreflect.FieldDescriptor) *eipv1.FieldRules {
	return option[*eipv1.FieldRules](field, eipv1.E_Rules)
}

func isRequired(field protoreflect.FieldDescriptor, rules *eipv1.FieldRules) bool {
	switch {
	case rules.GetOptional():
		return false
	case field.Cardinality() == protoreflect.Repeated:
		return rules.GetMin() > 0
	default:
		return field.Message() != nil || !field.HasPresence()
	}
}

const (
	timestampMessage protoreflect.FullName = "google.protobuf.Timestamp"
	contextMessage   protoreflect.FullName = "eip.v1.CallContext"
)

// A wrapper is the JSON object that EIP puts around some plain values.
type wrapper struct {
	member            string
	label, labelValue string // a constant member beside it, if any
}

var (
	bytesWrapper  = wrapper{"data", "encoding", "base64"}
	pathWrapper   = wrapper{member: "path"}
	digestWrapper = wrapper{"value", "algorithm", "sha256"}
)

func wrapperOf(format eipv1.Format_Enum) (wrapper, bool) {
	switch format {
	case eipv1.Format_PATH_OBJECT:
		return pathWrapper, true
	case eipv1.Format_SHA256_OBJECT:
		return digestWrapper, true
	default:
		return wrapper{}, false
	}
}
