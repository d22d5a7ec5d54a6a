package wire

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// UnmarshalJSON fills the empty message m from text in dialect d. It is as
// strict as EIP: an unknown or missing field, or a value outside the schema's
// rules, is an error that names the field. m keeps no reference to text.
func UnmarshalJSON(text []byte, d Dialect, m proto.Message) error {
	target := m.ProtoReflect()
	return scan(text, func(s *scanner) error { return decoder{s, d}.object(shapeOf(target.Descriptor(), d), target) })
}

// DecodeParams returns a call's params, or an invalid_params error.
func DecodeParams(text []byte, d Dialect, method *Method) (proto.Message, error) {
	params := method.NewParams()
	if err := UnmarshalJSON(text, d, params); err != nil {
		return nil, invalidParams(err)
	}
	return params, nil
}

type decoder struct {
	*scanner
	dialect Dialect
}

func (d decoder) object(s *shape, m protoreflect.Message) error {
	if s.bareList {
		return d.list(&s.members[0], m.Mutable(s.members[0].field).List())
	}
	if s.oneof == nil {
		return d.fill(m, s)
	}
	// A union's tag may come last, so its text is read twice.
	text, err := d.raw()
	if err != nil {
		return err
	}
	variant, err := s.variantIn(text)
	if err != nil {
		return err
	}
	return scan(text, func(inner *scanner) error { return decoder{inner, d.dialect}.fill(m, variant) })
}

func (s *shape) variantIn(text []byte) (*shape, error) {
	var variant *shape
	err := scan(text, func(in *scanner) error {
		return in.members(func(name []byte) error {
			value, err := in.raw()
			if string(name) == s.tag {
				tag, _ := unquote(value)
				variant = s.variants[string(tag)]
			}
			return err
		})
	})
	if err == nil && variant == nil {
		err = s.noVariant()
	}
	return variant, err
}

func (s *shape) noVariant() error {
	return inField(s.tag, notOneOf(slices.Sorted(maps.Keys(s.variants))))
}

func (d decoder) fill(m protoreflect.Message, s *shape) error {
	for _, field := range s.inlined {
		m.Mutable(field)
	}
	var seen uint64 // a bit for each member; no message has 64
	err := d.members(func(name []byte) error {
		i := s.index(name)
		if i < 0 {
			return fmt.Errorf("has no field %s in EIP %s", excerpt(name), d.dialect.ProtocolVersion())
		}
		seen |= 1 << i
		return inField(s.members[i].name, d.member(&s.members[i], m))
	})
	if err != nil {
		return err
	}
	for i := range s.members {
		if s.members[i].required && seen&(1<<i) == 0 {
			return inField(s.members[i].name, errRequired)
		}
	}
	return nil
}

func (d decoder) member(mb *member, m protoreflect.Message) error {
	field := mb.field
	if field == nil {
		return d.constant(mb.constant)
	}
	if !mb.required && !mb.byDefault.IsValid() && !mb.isList && !mb.isMap && d.PeekKind() == 'n' {
		return d.SkipValue()
	}
	m = mb.holder(m)
	switch {
	case mb.isMap:
		return d.entries(mb, m.Mutable(field).Map())
	case mb.isList:
		return d.list(mb, m.Mutable(field).List())
	case mb.object != nil:
		return d.object(mb.object(), m.Mutable(field).Message())
	}
	value, err := d.value(mb, nil)
	if err != nil {
		return err
	}
	m.Set(field, value)
	return mb.check(value)
}

func (d decoder) constant(want string) error {
	got, err := d.string()
	if err == nil && string(got) != want {
		err = fmt.Errorf("must be %q", want)
	}
	return err
}

func (d decoder) list(mb *member, list protoreflect.List) error {
	err := d.items(func() error {
		item, err := d.value(mb, list.NewElement)
		if err != nil {
			return inField(strconv.Itoa(list.Len()), err)
		}
		list.Append(item)
		return mb.checkItemCap(list.Len())
	})
	if err != nil {
		return err
	}
	return mb.check(protoreflect.ValueOfList(list))
}

func (d decoder) entries(mb *member, entries protoreflect.Map) error {
	return d.members(func(name []byte) error {
		key := protoreflect.ValueOfString(string(name)).MapKey()
		value, err := d.value(mb, entries.NewValue)
		if err != nil {
			return inField(excerpt(name), err)
		}
		entries.Set(key, value)
		return mb.checkItemCap(entries.Len())
	})
}

// value reads one value of mb's type. newMessage makes its home if it is an object.
func (d decoder) value(mb *member, newMessage func() protoreflect.Value) (protoreflect.Value, error) {
	switch mb.kind {
	case protoreflect.StringKind:
		read := d.string
		if w, ok := wrapperOf(mb.format); ok {
			read = func() ([]byte, error) { return d.unwrap(w) }
		}
		text, err := read()
		return protoreflect.ValueOfString(string(text)), err
	case protoreflect.BytesKind:
		data, err := d.bytes()
		return protoreflect.ValueOfBytes(data), err
	case protoreflect.EnumKind:
		return d.enum(mb.enum)
	case protoreflect.MessageKind:
		if mb.object == nil {
			return d.timestamp()
		}
		value := newMessage()
		return value, d.object(mb.object(), value.Message())
	default:
		text, err := d.raw()
		if err != nil {
			return protoreflect.Value{}, err
		}
		return parseLiteral(mb.kind, text)
	}
}

func (d decoder) unwrap(w wrapper) (value []byte, err error) {
	hasValue, hasLabel := false, w.label == ""
	err = d.members(func(name []byte) (err error) {
		switch {
		case string(name) == w.member:
			hasValue = true
			value, err = d.string()
			return inField(w.member, err)
		case !hasLabel && string(name) == w.label:
			hasLabel = true
			return inField(w.label, d.constant(w.labelValue))
		default:
			return fmt.Errorf("has no field %s", excerpt(name))
		}
	})
	switch {
	case err != nil:
		return nil, err
	case !hasValue:
		return nil, inField(w.member, errRequired)
	case !hasLabel:
		return nil, inField(w.label, errRequired)
	}
	return value, nil
}

var strictBase64 = base64.RawStdEncoding.Strict()

func (d decoder) bytes() ([]byte, error) {
	text, err := d.unwrap(bytesWrapper)
	if err != nil {
		return nil, err
	}
	data, err := strictBase64.AppendDecode([]byte{}, text)
	// Even a strict decoder skips line breaks.
	if err != nil || bytes.IndexByte(text, '\n') >= 0 || bytes.IndexByte(text, '\r') >= 0 {
		return nil, inField(bytesWrapper.member, errors.New("must be standard base64 without padding"))
	}
	return data, nil
}

func (d decoder) enum(names enumNames) (protoreflect.Value, error) {
	text, err := d.string()
	if err != nil {
		return protoreflect.Value{}, err
	}
	number, err := names.find(func(n enumName) bool { return n.text == string(text) })
	return protoreflect.ValueOfEnum(number), err
}

func (d decoder) timestamp() (protoreflect.Value, error) {
	text, err := d.string()
	if err != nil {
		return protoreflect.Value{}, err
	}
	t, err := time.Parse(time.RFC3339Nano, string(text))
	stamp := timestamppb.New(t)
	if err != nil || !stamp.IsValid() || !isStrictTime(text) {
		return protoreflect.Value{}, errors.New("must be an RFC 3339 timestamp")
	}
	return protoreflect.ValueOfMessage(stamp.ProtoReflect()), nil
}

// isStrictTime refuses what time.Parse lets pass: a one-digit hour, a decimal
// comma, and digits finer than a nanosecond.
func isStrictTime(parsed []byte) bool {
	const minuteColon, secondsEnd = len("2006-01-02T15"), len("2006-01-02T15:04:05")
	if parsed[minuteColon] != ':' || parsed[secondsEnd] == ',' {
		return false
	}
	return bytes.IndexAny(parsed[secondsEnd:], "Z+-") <= len(".999999999")
}

// parseLiteral reads a boolean or a number. Integers keep all 64 bits, and 1.0 is not one.
func parseLiteral(kind protoreflect.Kind, literal []byte) (protoreflect.Value, error) {
	var (
		value protoreflect.Value
		valid bool
		want  string
	)
	switch text := string(literal); kind {
	case protoreflect.BoolKind:
		value, valid, want = protoreflect.ValueOfBool(text == "true"), text == "true" || text == "false", "true or false"
	case protoreflect.Int32Kind:
		n, err := strconv.ParseInt(text, 10, 32)
		value, valid, want = protoreflect.ValueOfInt32(int32(n)), err == nil, "a 32-bit integer"
	case protoreflect.Int64Kind:
		n, err := strconv.ParseInt(text, 10, 64)
		value, valid, want = protoreflect.ValueOfInt64(n), err == nil, "a 64-bit integer"
	case protoreflect.Uint32Kind:
		n, err := strconv.ParseUint(text, 10, 32)
		value, valid, want = protoreflect.ValueOfUint32(uint32(n)), err == nil, "an unsigned 32-bit integer"
	case protoreflect.Uint64Kind:
		n, err := strconv.ParseUint(text, 10, 64)
		value, valid, want = protoreflect.ValueOfUint64(n), err == nil, "an unsigned 64-bit integer"
	default:
		n, err := strconv.ParseFloat(text, 64)
		value, valid, want = protoreflect.ValueOfFloat64(n), err == nil, "a number"
	}
	if !valid {
		return value, errors.New("must be " + want)
	}
	return value, nil
}

func notOneOf(names []string) error { return errors.New("must be one of " + strings.Join(names, ", ")) }
