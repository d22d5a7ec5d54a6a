// Package match finds the lines of a text that match a literal or a regular expression.
//
// A scan for the literals that every match must contain picks out candidate
// lines, and a lazily built DFA judges them. Package regexp could not: it has
// no DFA, its \b knows only ASCII, and a match cannot be interrupted.
package match

import (
	"errors"
	"fmt"
	"regexp/syntax"
)

const (
	maxQueryBytes   = 16 << 10
	maxInstructions = 100_000
)

// The errors of Compile, besides those of syntax.
var (
	ErrEmpty    = errors.New("it is empty")
	ErrTooLarge = errors.New("it is too large")
)

// Options say how to read a query.
type Options struct{ Regex, IgnoreCase bool }

// A Query is compiled, and safe for concurrent use.
type Query struct {
	program *syntax.Prog
	// Every matching line has one of the needles, unless there are none.
	needles []needle
}

// Compile compiles a query.
func Compile(text string, options Options) (*Query, error) {
	if text == "" {
		return nil, ErrEmpty
	}
	if len(text) > maxQueryBytes {
		return nil, fmt.Errorf("%w: the limit is %d bytes", ErrTooLarge, maxQueryBytes)
	}
	tree, err := parse(text, options)
	if err != nil {
		return nil, err
	}
	if instructions(tree) > maxInstructions {
		return nil, fmt.Errorf("%w: lower its repeat counts", ErrTooLarge)
	}
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil, err
	}
	return &Query{program: program, needles: requiredNeedles(tree)}, nil
}

func parse(text string, options Options) (*syntax.Regexp, error) {
	flags := syntax.Perl
	if options.IgnoreCase {
		flags |= syntax.FoldCase
	}
	if !options.Regex {
		return syntax.Parse(text, flags|syntax.Literal)
	}
	widened, err := widenEscapes(text)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(widened, flags)
	if failure, ok := errors.AsType[*syntax.Error](err); ok {
		switch {
		case failure.Code == syntax.ErrLarge:
			return nil, ErrTooLarge
		case widened != text: // Expr may quote what the caller never wrote
			return nil, errors.New(failure.Code.String())
		default:
			return nil, fmt.Errorf("%s: %q", failure.Code, failure.Expr)
		}
	}
	return tree, err
}

// instructions estimates the size of tree's program before any memory goes into it.
func instructions(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += instructions(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(1, tree.Min, tree.Max)
	}
	return size
}
