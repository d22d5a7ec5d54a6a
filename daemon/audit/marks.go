package audit

import (
	"iter"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A mark is a field that the schema declares as an audit target.
type mark struct {
	field protoreflect.FieldDescriptor
	kind  eipv1.Target_Enum
}

// knownMarks has a []mark for each message descriptor that has been met.
var knownMarks sync.Map

func marksOf(message protoreflect.MessageDescriptor) (marks []mark) {
	if known, ok := knownMarks.Load(message); ok {
		return known.([]mark)
	}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		rules, _ := proto.GetExtension(field.Options(), eipv1.E_Rules).(*eipv1.FieldRules)
		if kind := rules.GetTarget(); kind != eipv1.Target_UNSPECIFIED {
			marks = append(marks, mark{field, kind})
		}
	}
	knownMarks.Store(message, marks)
	return marks
}

// marked yields those fields of message that have a target and are set, in the schema's order. message may be nil.
func marked(message proto.Message) iter.Seq2[eipv1.Target_Enum, protoreflect.Value] {
	return func(yield func(eipv1.Target_Enum, protoreflect.Value) bool) {
		if message != nil {
			yieldMarked(message.ProtoReflect(), yield)
		}
	}
}

func yieldMarked(message protoreflect.Message, yield func(eipv1.Target_Enum, protoreflect.Value) bool) (more bool) {
	for _, m := range marksOf(message.Descriptor()) {
		switch {
		case !message.Has(m.field):
		case m.kind == eipv1.Target_WITHIN:
			if !yieldMarked(message.Get(m.field).Message(), yield) {
				return false
			}
		case !yield(m.kind, message.Get(m.field)):
			return false
		}
	}
	return true
}
