package wire

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// AppendJSON appends m as dialect d spells it: compact, with sorted names, and
// without the fields that d lacks.
func AppendJSON(dst []byte, d Dialect, m proto.Message) []byte {
	return encoder{}.message(dst, d, m.ProtoReflect())
}

// RequestDigest identifies a request apart from its call context, so that a
// retry can be told from another request under the same operation ID.
func RequestDigest(d Dialect, method *Method, params proto.Message) string {
	buffer := NewBuffer(0)
	defer buffer.Release()
	text := append(append(append(buffer.Bytes, d.ProtocolVersion()...), 0), method.GetName()...)
	buffer.Bytes = encoder{forDigest: true}.message(append(text, 0), d, params.ProtoReflect())
	sum := sha256.Sum256(buffer.Bytes)
	return hex.EncodeToString(sum[:])
}

type encoder struct{ forDigest bool }

func (e encoder) message(dst []byte, d Dialect, m protoreflect.Message) []byte {
	return e.object(dst, shapeOf(m.Descriptor(), d), m)
}

func (e encoder) object(dst []byte, s *shape, m protoreflect.Message) []byte {
	if s = s.chosen(m); s == nil || e.forDigest && s.isContext {
		return append(dst, "{}"...)
	}
	if s.bareList {
		return e.list(dst, &s.members[0], m.Get(s.members[0].field).List())
	}
	dst = append(dst, '{')
	for i := range s.members {
		dst = e.member(dst, &s.members[i], m)
	}
	return closeWith(dst, '}')
}

// member appends `"name":value,`, or nothing if the member is to be left out.
func (e encoder) member(dst []byte, mb *member, m protoreflect.Message) []byte {
	if mb.field == nil {
		return append(appendString(appendName(dst, mb.name), mb.constant), ',')
	}
	m = mb.holder(m)
	if !mb.required && !m.Has(mb.field) {
		return dst
	}
	value := m.Get(mb.field)
	if mb.byDefault.IsValid() && value.Equal(mb.byDefault) {
		return dst
	}
	start := len(dst)
	dst = appendName(dst, mb.name)
	valueStart := len(dst)
	switch {
	case mb.isMap:
		dst = e.entries(dst, mb, value.Map())
	case mb.isList:
		dst = e.list(dst, mb, value.List())
	default:
		dst = e.value(dst, mb, value)
	}
	if e.forDigest && !mb.required && string(dst[valueStart:]) == "{}" {
		return dst[:start]
	}
	return append(dst, ',')
}

func (e encoder) list(dst []byte, mb *member, list protoreflect.List) []byte {
	dst = append(dst, '[')
	for i := range list.Len() {
		dst = append(e.value(dst, mb, list.Get(i)), ',')
	}
	return closeWith(dst, ']')
}

func (e encoder) entries(dst []byte, mb *member, entries protoreflect.Map) []byte {
	keys := make([]string, 0, entries.Len())
	for key := range entries.Range {
		keys = append(keys, key.String())
	}
	slices.Sort(keys)
	dst = append(dst, '{')
	for _, key := range keys {
		value := entries.Get(protoreflect.ValueOfString(key).MapKey())
		dst = append(appendString(dst, key), ':')
		dst = append(e.value(dst, mb, value), ',')
	}
	return closeWith(dst, '}')
}

func (e encoder) value(dst []byte, mb *member, v protoreflect.Value) []byte {
	switch mb.kind {
	case protoreflect.BoolKind:
		return strconv.AppendBool(dst, v.Bool())
	case protoreflect.Int32Kind, protoreflect.Int64Kind:
		return strconv.AppendInt(dst, v.Int(), 10)
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind:
		return strconv.AppendUint(dst, v.Uint(), 10)
	case protoreflect.DoubleKind:
		return jsontext.AppendFloat(dst, v.Float(), 64)
	case protoreflect.EnumKind:
		return appendString(dst, mb.enum.text(v.Enum()))
	case protoreflect.StringKind:
		if w, ok := wrapperOf(mb.format); ok {
			return w.close(appendString(w.open(dst), v.String()))
		}
		return appendString(dst, v.String())
	case protoreflect.BytesKind:
		dst = base64.RawStdEncoding.AppendEncode(append(bytesWrapper.open(dst), '"'), v.Bytes())
		return bytesWrapper.close(append(dst, '"'))
	default:
		if mb.object != nil {
			return e.object(dst, mb.object(), v.Message())
		}
		stamp, _ := v.Message().Interface().(*timestamppb.Timestamp)
		return appendTime(dst, stamp.AsTime())
	}
}

func (w wrapper) open(dst []byte) []byte {
	dst = append(dst, '{')
	if w.label != "" && w.label < w.member {
		dst = append(appendString(appendName(dst, w.label), w.labelValue), ',')
	}
	return appendName(dst, w.member)
}

func (w wrapper) close(dst []byte) []byte {
	if w.label > w.member {
		dst = appendString(appendName(append(dst, ','), w.label), w.labelValue)
	}
	return append(dst, '}')
}

// appendTime writes UTC with the shortest of 0, 3, 6 or 9 fraction digits that loses nothing.
func appendTime(dst []byte, t time.Time) []byte {
	layout := `"2006-01-02T15:04:05.000000000Z"`
	switch ns := t.Nanosecond(); {
	case ns == 0:
		layout = `"2006-01-02T15:04:05Z"`
	case ns%1e6 == 0:
		layout = `"2006-01-02T15:04:05.000Z"`
	case ns%1e3 == 0:
		layout = `"2006-01-02T15:04:05.000000Z"`
	}
	return t.AppendFormat(dst, layout)
}

// appendName takes a name from the schema, which needs no escaping.
func appendName(dst []byte, name string) []byte {
	return append(append(append(dst, '"'), name...), '"', ':')
}

func appendString(dst []byte, s string) []byte {
	// The only error is invalid UTF-8, which has been written as U+FFFD.
	dst, _ = jsontext.AppendQuote(dst, s)
	return dst
}

// closeWith ends an object or array whose items were each followed by a comma.
func closeWith(dst []byte, bracket byte) []byte {
	if last := len(dst) - 1; dst[last] == ',' {
		dst = dst[:last]
	}
	return append(dst, bracket)
}
