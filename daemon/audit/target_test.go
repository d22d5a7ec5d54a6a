package audit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"a13n-sandbox/proto/wire"
)

// filled gives each single string its field's name, and each 32-bit number 7.
func filled(message proto.Message, depth int) proto.Message {
	m := message.ProtoReflect()
	for i := range m.Descriptor().Fields().Len() {
		switch field := m.Descriptor().Fields().Get(i); {
		case field.Cardinality() == protoreflect.Repeated:
		case field.Kind() == protoreflect.StringKind:
			m.Set(field, protoreflect.ValueOfString(string(field.Name())))
		case field.Kind() == protoreflect.Uint32Kind:
			m.Set(field, protoreflect.ValueOfUint32(7))
		case field.Message() != nil && depth > 0:
			filled(m.Mutable(field).Message().Interface(), depth-1)
		}
	}
	return message
}

// A new method fails this test until it has a target, or is listed as having none.
func TestEachMethodHasTheTargetThatTheSchemaDeclares(t *testing.T) {
	methods := map[string][]string{}
	for _, method := range wire.Methods() {
		target := Target(filled(method.NewParams(), 4), filled(method.NewResult(), 4))
		methods[target] = append(methods[target], method.GetName())
	}
	want := map[string][]string{
		"": {
			"approval.list", "device.describe", "device.metrics", "egress.decisions", "environment.describe", "environment.readiness",
			"history.changes", "history.list", "history.move", "history.record", "history.start", "initialize", "process.list",
			"process.pause", "process.usage", "session.attach", "session.close", "session.detach", "session.keepalive",
		},
		"handle as reader": {"process.open_input"},
		"handle": {
			"process.close_stdin", "process.inspect", "process.kill", "process.release", "process.signal", "process.wait",
			"process.write_stdin", "stream.close", "terminal.resize",
		},
		"host port 7 as reader": {"port.dial"},
		"host":                  {"egress.ask"},
		"hosts=":                {"egress.update"},
		"name session_id":       {"session.find"},
		"no to id":              {"approval.answer"},
		"operation_id":          {"receipt.get"},
		"path as reader":        {"archive.read", "archive.write", "file.open_reader", "watch.open"},
		"path as writer":        {"file.commit_writer", "file.open_writer"},
		"path": {
			"directory.list", "file.describe", "file.link", "file.list", "file.mkdir", "file.patch_text", "file.read_text", "file.remove",
			"file.set_attributes", "file.stat", "file.write_text",
		},
		"port 7 as reader":           {"port.connect"},
		"port 7 path as reader":      {"port.listen"},
		"port 7":                     {"port.inspect", "port.wait"},
		"reader":                     {"file.close_reader", "history.read", "overlay.export", "overlay.import", "port.accept"},
		"reference as reader":        {"output.drain", "output.follow"},
		"reference":                  {"output.read", "output.release"},
		"root":                       {"file.discover_documents", "file.find", "file.search", "file.tree"},
		"shell:profile_id as handle": {"process.start"},
		"shell:profile_id":           {"shell.exec"},
		"source -> destination":      {"file.copy", "file.move"},
		"target_operation_id":        {"operation.cancel"},
		"user in name as 7:7":        {"session.as_user"},
		"working_directory hosts=":   {"session.open"},
		"writer":                     {"file.abort_writer"},
	}
	assert.Len(t, methods, len(want))
	for target, names := range methods {
		assert.ElementsMatch(t, want[target], names, "%q", target)
	}
}
