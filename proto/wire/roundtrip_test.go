package wire

import (
	"bytes"
	"cmp"
	"encoding/json"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

var (
	early01 = Dialect{Version: eipv1.Version_EARLY_0_1}
	late01  = Dialect{Version: eipv1.Version_EIP_0_1}
	eip02   = Dialect{Version: eipv1.Version_EIP_0_2}
	eip03   = Dialect{Version: eipv1.Version_EIP_0_3}
	eip04   = Dialect{Version: eipv1.Version_EIP_0_4}
)

func dialects() []Dialect {
	var all []Dialect
	for number := range eipv1.Version_Enum_name {
		if version := eipv1.Version_Enum(number); version != eipv1.Version_UNSPECIFIED {
			all = append(all, Dialect{version, false}, Dialect{version, true})
		}
	}
	return all
}

// A sampler makes valid messages from the schema alone, without the codec's shapes.
type sampler struct {
	*rand.Rand
	dialect Dialect
}

func sample(seed uint64, d Dialect, m proto.Message) proto.Message {
	sampler{rand.New(rand.NewPCG(seed, 0)), d}.fill(m.ProtoReflect())
	return m
}

func pick[T any](s sampler, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s sampler) fill(m protoreflect.Message) {
	fields := m.Descriptor().Fields()
	if m.Descriptor().Oneofs().Len() > 0 {
		variant := fields.Get(s.IntN(fields.Len()))
		m.Set(variant, s.value(variant, m.NewField(variant)))
		return
	}
	for i := range fields.Len() {
		field := fields.Get(i)
		rules := rulesOf(field)
		optional := rules.GetOptional() || field.HasPresence() && field.Message() == nil
		switch {
		case !s.dialect.has(rules.GetSince(), rules.GetUntil(), rules.GetExtension()), optional && s.IntN(3) == 0:
		case field.IsMap():
			for range s.IntN(3) {
				entries := m.Mutable(field).Map()
				entries.Set(s.value(field.MapKey(), protoreflect.Value{}).MapKey(), s.value(field.MapValue(), entries.NewValue()))
			}
		case field.IsList():
			for range rules.GetMin() + s.Uint64N(2) {
				list := m.Mutable(field).List()
				list.Append(s.value(field, list.NewElement()))
			}
		default:
			// A default is left out of JSON, and so comes back unset.
			if value := s.value(field, m.NewField(field)); !field.HasDefault() || !value.Equal(field.Default()) {
				m.Set(field, value)
			}
		}
	}
}

func (s sampler) value(field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
	rules := rulesOf(field)
	switch field.Kind() {
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(pick(s, false, true))
	case protoreflect.Int32Kind:
		return protoreflect.ValueOf(pick[int32](s, 0, math.MinInt32, math.MaxInt32))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOf(pick[int64](s, 0, math.MinInt64, math.MaxInt64))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOf(uint32(pick(s, rules.GetMin(), cmp.Or(rules.GetMax(), math.MaxUint32))))
	case protoreflect.Uint64Kind:
		return protoreflect.ValueOf(pick(s, rules.GetMin(), cmp.Or(rules.GetMax(), math.MaxUint64)))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(pick(s, 0, 0.1, 99.5))
	case protoreflect.BytesKind:
		return protoreflect.ValueOf([]byte("\xff\xfe\x00a")[:s.IntN(5)])
	case protoreflect.EnumKind:
		values := field.Enum().Values()
		return protoreflect.ValueOf(values.Get(1 + s.IntN(values.Len()-1)).Number())
	case protoreflect.StringKind:
		return protoreflect.ValueOf(s.text(rules))
	}
	if field.Message().FullName() == timestampMessage {
		return protoreflect.ValueOf(timestamppb.New(time.Unix(s.Int64N(1<<32), pick[int64](s, 0, 1, 1e3, 1e6))).ProtoReflect())
	}
	s.fill(empty.Message())
	return empty
}

func (s sampler) text(rules *eipv1.FieldRules) string {
	switch rules.GetFormat() {
	case eipv1.Format_PATH, eipv1.Format_PATH_OBJECT:
		return pick(s, "/", "/a b/\"ü\"/...")
	case eipv1.Format_SHA256, eipv1.Format_SHA256_OBJECT:
		return strings.Repeat("0f", 32)
	default:
		return strings.Repeat(pick(s, "a", "\"", "\\", "\n", "\x00", "<", "😀"), int(rules.GetMin())+s.IntN(2))
	}
}

func requireSame(t *testing.T, want, got proto.Message) {
	t.Helper()
	require.True(t, proto.Equal(want, got), "want %v\ngot  %v", want, got)
}

// requireCanonical holds text to another encoder's compact form with sorted names.
func requireCanonical(t *testing.T, text []byte) {
	t.Helper()
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var tree any
	require.NoError(t, decoder.Decode(&tree))
	var canonical strings.Builder
	encoder := json.NewEncoder(&canonical)
	encoder.SetEscapeHTML(false)
	require.NoError(t, encoder.Encode(tree))
	require.Equal(t, canonical.String(), string(text)+"\n")
}

func TestEveryMessageSurvivesEveryDialect(t *testing.T) {
	kinds := []proto.Message{new(eipv1.Error)}
	for _, method := range Methods() {
		kinds = append(kinds, method.NewParams(), method.NewResult())
	}
	for _, kind := range kinds {
		t.Run(string(proto.MessageName(kind).Name()), func(t *testing.T) {
			for _, d := range dialects() {
				for seed := range uint64(12) {
					want := sample(seed, d, proto.Clone(kind))
					require.NoError(t, ValidateParams(d, want))
					text := AppendJSON(nil, d, want)
					requireCanonical(t, text)

					got, scratch := proto.Clone(kind), bytes.Clone(text)
					require.NoError(t, UnmarshalJSON(scratch, d, got), "%v: %s", d, text)
					require.Equal(t, text, scratch, "decoding must not write to its input")
					clear(scratch)
					requireSame(t, want, got)
				}
			}
		})
	}
}

func FuzzCodec(f *testing.F) {
	methods := Methods()
	for i, method := range methods {
		f.Add(uint8(i), false, AppendJSON(nil, eip03, sample(1, eip03, method.NewParams())))
		f.Add(uint8(i), true, AppendJSON(nil, eip03, sample(1, eip03, method.NewResult())))
	}
	f.Fuzz(func(t *testing.T, index uint8, isResult bool, text []byte) {
		method := methods[int(index)%len(methods)]
		fresh := method.NewParams
		if isResult {
			fresh = method.NewResult
		}
		for _, d := range []Dialect{early01, eip03, Newest} {
			first, second := fresh(), fresh()
			if UnmarshalJSON(text, d, first) != nil {
				continue
			}
			require.True(t, json.Valid(text))
			require.NoError(t, ValidateParams(d, first))
			canonical := AppendJSON(nil, d, first)
			require.NoError(t, UnmarshalJSON(canonical, d, second))
			require.Equal(t, string(canonical), string(AppendJSON(nil, d, second)))
		}
	})
}
