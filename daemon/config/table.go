package config

import (
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A setting is one row of the table. It has at least one of the three names.
type setting struct {
	key      string // in JSON, with a dot between the names of nested objects
	variable string // after variablePrefix
	flag     string // after "--"

	bind binding
	help string
	// fallback words a default that the bound value does not show.
	fallback string
	// transport is the only one under which the setting may be given, if any.
	transport string

	// origin is where the present value came from, and empty for the default.
	origin string
}

// A binding ties a setting to the field that holds its value.
type binding struct {
	target      any // the field's address, which identifies the setting in code
	placeholder string
	show        func() string
	set         func(input) error
	reset       func()
}

// A form is a kind of value: how it is read, and how help spells it.
type form[T any] struct {
	placeholder string
	parse       func(input) (T, error)
	format      func(T) string // nil if a default needs no showing
}

// to binds the form to a field, whose present value is the default.
func (f form[T]) to(field *T) binding {
	fallback := *field
	return binding{
		target:      field,
		placeholder: f.placeholder,
		reset:       func() { *field = fallback },
		set: func(in input) (err error) {
			*field, err = f.parse(in)
			return err
		},
		show: func() string {
			if f.format == nil {
				return ""
			}
			return f.format(fallback)
		},
	}
}

// unused binds a setting that is checked and has no effect.
func (f form[T]) unused(fallback T) binding { return f.to(&fallback) }

// An input is a value as given.
type input struct {
	// text is a flag's or variable's value, a JSON string's content, or any other JSON as written.
	text string
	// kind is zero unless the value came from JSON.
	kind jsontext.Kind
}

type table []*setting

func (t table) find(match func(*setting) bool) *setting {
	if i := slices.IndexFunc(t, match); i >= 0 {
		return t[i]
	}
	return nil
}

// of returns the setting that is bound to the field at this address.
func (t table) of(field any) *setting {
	return t.find(func(s *setting) bool { return s.bind.target == field })
}

func (s *setting) isSet() bool { return s.origin != "" }

func (s *setting) reset() {
	s.bind.reset()
	s.origin = ""
}

// A layer is what one source says. Each overrides those before it.
type layer []entry

type entry struct {
	setting *setting
	origin  string
	input   input
}

func (l layer) apply() error {
	for _, e := range l {
		if e.input.kind == 'n' {
			e.setting.reset()
			continue
		}
		if err := e.setting.bind.set(e.input); err != nil {
			return fmt.Errorf("%s: %w", e.origin, err)
		}
		e.setting.origin = e.origin
	}
	return nil
}

// sets reports whether l gives s a value.
func (l layer) sets(s *setting) bool {
	return slices.ContainsFunc(l, func(e entry) bool { return e.setting == s && e.input.kind != 'n' })
}
