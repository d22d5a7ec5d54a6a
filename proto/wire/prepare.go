package wire

import (
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// The first use of a method parses its part of the schema, which takes ten times
// as long as a call. A process with something else to wait for can do that meanwhile.

// PrepareGreeting starts to prepare for initialize, and returns at once. Only its first call counts.
func PrepareGreeting() { prepareGreeting() }

// PrepareSession does the same for the calls that open a Session and run a command in it.
func PrepareSession() { prepareSession() }

var (
	prepareGreeting = preparer((*eipv1.InitializeParams)(nil))
	prepareSession  = preparer(
		(*eipv1.SessionOpenParams)(nil), (*eipv1.EnvironmentReadinessParams)(nil),
		(*eipv1.ShellExecParams)(nil), (*eipv1.ProcessStartParams)(nil), (*eipv1.OutputFollowParams)(nil),
		(*eipv1.ProcessCloseStdinParams)(nil), (*eipv1.ProcessWaitParams)(nil),
		(*eipv1.ProcessReleaseParams)(nil), (*eipv1.OutputReleaseParams)(nil),
	)
)

func preparer(calls ...proto.Message) func() {
	return sync.OnceFunc(func() {
		go func() {
			done := prepared{}
			for _, params := range calls {
				method := MethodOf(params)
				done.add(method.params.New())
				done.add(method.result.New())
			}
		}()
	})
}

type prepared map[protoreflect.FullName]bool

// add prepares m's type and those within it. What it leaves for each dialect is cheap.
func (p prepared) add(m protoreflect.Message) {
	schema := m.Descriptor()
	if p[schema.FullName()] {
		return
	}
	p[schema.FullName()] = true
	shapeOf(schema, Newest)
	m.ProtoMethods() // builds the type's accessors and its binary codec
	for i := range schema.Fields().Len() {
		switch field := schema.Fields().Get(i); {
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			p.add(m.NewField(field).List().NewElement().Message())
		default:
			p.add(m.NewField(field).Message())
		}
	}
}
