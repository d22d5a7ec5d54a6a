package wire

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Method is one row of the method table. It must not be modified.
type Method struct {
	*eipv1.MethodRules
	// Schema is the rpc that declares the method.
	Schema protoreflect.MethodDescriptor
	// Path is the method's name in gRPC.
	Path string

	params, result protoreflect.MessageType
}

// NewParams returns an empty params message.
func (m *Method) NewParams() proto.Message { return m.params.New().Interface() }

// NewResult returns an empty result message.
func (m *Method) NewResult() proto.Message { return m.result.New().Interface() }

// In reports whether clients of dialect d may call m.
func (m *Method) In(d Dialect) bool { return d.has(m.GetSince(), m.GetUntil(), m.GetExtension()) }

// ListedIn reports whether clients of dialect d may be told of m.
func (m *Method) ListedIn(d Dialect) bool { return m.In(d) && (d.Extensions || !m.GetUnlisted()) }

type methodTable struct {
	sorted   []*Method
	byName   map[string]*Method
	byParams map[protoreflect.FullName]*Method
}

var methods = sync.OnceValue(func() methodTable {
	table := methodTable{byName: map[string]*Method{}, byParams: map[protoreflect.FullName]*Method{}}
	// Listed first: a lookup inside the range takes the registry's lock again, and deadlocks with a package that is being initialized.
	var files []protoreflect.FileDescriptor
	protoregistry.GlobalFiles.RangeFilesByPackage(eipv1.File_eip_v1_service_proto.Package(), func(file protoreflect.FileDescriptor) bool {
		files = append(files, file)
		return true
	})
	for _, file := range files {
		for i := range file.Services().Len() {
			rpcs := file.Services().Get(i).Methods()
			for j := range rpcs.Len() {
				if m := newMethod(rpcs.Get(j)); m != nil {
					table.sorted = append(table.sorted, m)
					table.byName[m.GetName()] = m
					table.byParams[m.Schema.Input().FullName()] = m
				}
			}
		}
	}
	slices.SortFunc(table.sorted, func(a, b *Method) int { return cmp.Compare(a.GetName(), b.GetName()) })
	return table
})

// newMethod returns nil for an rpc that is not an EIP method.
func newMethod(rpc protoreflect.MethodDescriptor) *Method {
	rules := option[*eipv1.MethodRules](rpc, eipv1.E_Method)
	if rules == nil {
		return nil
	}
	// Generated code registers every message that an rpc names.
	params, _ := protoregistry.GlobalTypes.FindMessageByName(rpc.Input().FullName())
	result, _ := protoregistry.GlobalTypes.FindMessageByName(rpc.Output().FullName())
	return &Method{
		MethodRules: rules,
		Schema:      rpc,
		Path:        "/" + string(rpc.Parent().FullName()) + "/" + string(rpc.Name()),
		params:      params,
		result:      result,
	}
}

// Methods returns the method table, sorted by name.
func Methods() []*Method { return slices.Clone(methods().sorted) }

// MethodOf returns the method that takes params, or nil. No two methods share a params type.
func MethodOf(params proto.Message) *Method {
	return methods().byParams[params.ProtoReflect().Descriptor().FullName()]
}

// LookupMethod finds a method by its name on the wire. The error is
// unsupported for a method that EIP has and this table lacks, and
// method_not_found for any other.
func LookupMethod(d Dialect, name string) (*Method, error) {
	if m := methods().byName[name]; m != nil && m.In(d) {
		return m, nil
	}
	if notOffered(d, name) {
		return nil, Errorf(eipv1.ErrorType_UNSUPPORTED, "this daemon does not offer %s", excerpt(name))
	}
	return nil, Errorf(eipv1.ErrorType_METHOD_NOT_FOUND, "EIP %s has no method %s", d.ProtocolVersion(), excerpt(name))
}

func notOffered(d Dialect, name string) bool {
	switch name {
	case "file.commit":
		return d.Version <= eipv1.Version_EIP_0_1
	case "process.resolve_start":
		return d.Version >= eipv1.Version_EIP_0_4
	default:
		return strings.HasPrefix(name, "computer.")
	}
}
