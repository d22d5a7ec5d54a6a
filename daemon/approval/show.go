package approval

import (
	"crypto/sha256"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// maxShownBytes is the longest call that an approver is asked about.
	maxShownBytes = 32 << 10
	// maxShownText is the longest content of a file that is shown as it is.
	maxShownText = 16 << 10
)

// ErrTooLong is for a call that cannot be shown whole.
var ErrTooLong = fmt.Errorf("it is longer than the %d bytes that an approver is shown", maxShownBytes)

// Show returns a call's params as JSON, less its context and its secrets.
func Show(params proto.Message) (string, error) {
	shown := proto.Clone(params)
	if write, ok := shown.(*eipv1.FileWriteTextParams); ok && len(write.GetText()) > maxShownText {
		write.Text = fmt.Sprintf("(%d bytes, SHA-256 %x)", len(write.GetText()), sha256.Sum256([]byte(write.GetText())))
	}
	m := shown.ProtoReflect()
	if context := m.Descriptor().Fields().ByName("context"); context != nil {
		m.Clear(context)
	}
	redact(m)
	text := wire.AppendJSON(nil, wire.Newest, shown)
	if len(text) > maxShownBytes {
		return "", ErrTooLong
	}
	return string(text), nil
}

func redact(m protoreflect.Message) {
	for field, value := range m.Range {
		switch options, _ := field.Options().(*descriptorpb.FieldOptions); {
		case options.GetDebugRedact():
			m.Clear(field)
		case field.Message() == nil || field.IsMap():
		case field.IsList():
			for i := range value.List().Len() {
				redact(value.List().Get(i).Message())
			}
		default:
			redact(value.Message())
		}
	}
}
