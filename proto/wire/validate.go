package wire

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// maxItems bounds every list and map that has no higher max of its own: an item of
// three bytes of JSON can cost a hundred in memory.
const maxItems = 1 << 17

var errRequired = errors.New("is required")

// ValidateParams holds params that did not come from JSON to the rules that
// DecodeParams applies, and returns invalid_params if they break one.
func ValidateParams(d Dialect, params proto.Message) error {
	if err := validate(params.ProtoReflect(), d); err != nil {
		return invalidParams(err)
	}
	return nil
}

func validate(m protoreflect.Message, d Dialect) error {
	// A newer client may have asked for something, such as more isolation, that would go unheeded.
	if len(m.GetUnknown()) > 0 {
		return errors.New("has a field that this daemon does not know")
	}
	declared := shapeOf(m.Descriptor(), d)
	s := declared.chosen(m)
	if s == nil {
		return declared.noVariant()
	}
	for i := range s.members {
		if mb := &s.members[i]; mb.field != nil {
			if err := mb.validate(mb.holder(m), d); err != nil {
				return inField(mb.name, err)
			}
		}
	}
	return nil
}

func (mb *member) validate(m protoreflect.Message, d Dialect) error {
	field := mb.field
	if !m.Has(field) {
		if !mb.required {
			return nil
		}
		if field.Message() != nil {
			return errRequired
		}
	}
	value := m.Get(field)
	switch err := mb.check(value); {
	case err != nil:
		return err
	case mb.isMap:
		return mb.checkItemCap(value.Map().Len())
	case !mb.isList:
		return mb.validateItem(value, d)
	}
	for i := range value.List().Len() {
		if err := mb.validateItem(value.List().Get(i), d); err != nil {
			return inField(strconv.Itoa(i), err)
		}
	}
	return mb.checkItemCap(value.List().Len())
}

func (mb *member) validateItem(v protoreflect.Value, d Dialect) (err error) {
	if mb.enum != nil {
		_, err = mb.enum.find(func(n enumName) bool { return n.number == v.Enum() })
	} else if mb.object != nil {
		err = validate(v.Message(), d)
	}
	return err
}

// check applies the field's bounds and format.
func (mb *member) check(v protoreflect.Value) error {
	switch rules := mb.rules; {
	case rules == nil || mb.isMap:
		return nil
	case mb.isList:
		for i := 0; rules.GetFormat() != eipv1.Format_UNSPECIFIED && i < v.List().Len(); i++ {
			if err := checkFormat(rules.GetFormat(), v.List().Get(i).String()); err != nil {
				return inField(strconv.Itoa(i), err)
			}
		}
		return checkBounds(rules, uint64(v.List().Len()), "must have %s %d items")
	case mb.kind == protoreflect.Uint32Kind || mb.kind == protoreflect.Uint64Kind:
		return checkBounds(rules, v.Uint(), "must be %s %d")
	case mb.kind != protoreflect.StringKind:
		return nil
	case rules.GetFormat() != eipv1.Format_UNSPECIFIED:
		return checkFormat(rules.GetFormat(), v.String())
	default:
		return checkBounds(rules, uint64(utf8.RuneCountInString(v.String())), "must have %s %d characters")
	}
}

func checkFormat(format eipv1.Format_Enum, text string) error {
	switch format {
	case eipv1.Format_PATH, eipv1.Format_PATH_OBJECT:
		if !path.IsAbs(text) || path.Clean(text) != text || strings.IndexByte(text, 0) >= 0 {
			return errors.New(`must be an absolute path with no NUL, no empty, "." or ".." segment, and no final slash`)
		}
	case eipv1.Format_SHA256, eipv1.Format_SHA256_OBJECT:
		if len(text) != 64 || strings.Trim(text, "0123456789abcdef") != "" {
			return errors.New("must be 64 lower-case hex digits")
		}
	}
	return nil
}

func checkBounds(rules *eipv1.FieldRules, n uint64, format string) error {
	switch {
	case n < rules.GetMin():
		return fmt.Errorf(format, "at least", rules.GetMin())
	case rules.GetMax() != 0 && n > rules.GetMax():
		return fmt.Errorf(format, "at most", rules.GetMax())
	default:
		return nil
	}
}

func (mb *member) checkItemCap(n int) error {
	if most := max(maxItems, mb.rules.GetMax()); uint64(n) > most {
		return fmt.Errorf("must have at most %d items", most)
	}
	return nil
}

// A fieldError is a fault at a dotted path within a message.
type fieldError struct {
	path  string
	cause error
}

func (e *fieldError) Error() string { return e.path + " " + e.cause.Error() }

// inField puts name in front of the path at which err occurred. Nil stays nil.
func inField(name string, err error) error {
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*fieldError](err); ok {
		return &fieldError{name + "." + inner.path, inner.cause}
	}
	return &fieldError{name, err}
}

func invalidParams(err error) error {
	failure := Errorf(eipv1.ErrorType_INVALID_PARAMS, "%v", inField("params", err))
	if at, ok := errors.AsType[*fieldError](err); ok {
		failure.Data.Field = at.path
	}
	return failure
}
