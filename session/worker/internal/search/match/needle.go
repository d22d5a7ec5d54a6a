package match

import (
	"bytes"
	"context"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	// maxNeedleChars bounds how much of a literal is compared at each candidate. The DFA checks the rest.
	maxNeedleChars = 24
	// maxNeedleCost is the cost of the DFA alone, in the unit of needle.cost.
	maxNeedleCost = 0.3
)

// A needle finds a literal by the last byte of its rarest character, which
// bytes.IndexByte does at the speed of memory. A literal that ignores case has
// a needle for each case of that character.
type needle struct {
	anchor []byte
	// before and after are the characters on either side of anchor, nearest first, each with all its case variants.
	before, after [][]rune
	// cost estimates the time per byte of text. One stop at a false anchor is 1.
	cost float64
}

// requiredNeedles returns the cheapest needles of which every match of tree
// contains one, or nil if there are none worth looking for.
func requiredNeedles(tree *syntax.Regexp) []needle {
	var needles []needle
	switch tree.Op {
	case syntax.OpLiteral:
		needles = literalNeedles(tree.Rune[:min(len(tree.Rune), maxNeedleChars)], tree.Flags&syntax.FoldCase != 0)
	case syntax.OpCapture, syntax.OpPlus, syntax.OpRepeat, syntax.OpConcat:
		if tree.Op == syntax.OpRepeat && tree.Min == 0 {
			return nil
		}
		for _, sub := range tree.Sub {
			if found := requiredNeedles(sub); found != nil && (needles == nil || totalCost(found) < totalCost(needles)) {
				needles = found
			}
		}
	case syntax.OpAlternate:
		for _, sub := range tree.Sub {
			found := requiredNeedles(sub)
			if found == nil {
				return nil
			}
			needles = append(needles, found...)
		}
	default:
	}
	if totalCost(needles) > maxNeedleCost {
		return nil
	}
	return needles
}

func literalNeedles(literal []rune, ignoreCase bool) []needle {
	chars := make([][]rune, len(literal))
	rarest, hitRate := 0, 1.0
	for i, char := range literal {
		chars[i] = []rune{char}
		for other := unicode.SimpleFold(char); ignoreCase && other != char; other = unicode.SimpleFold(other) {
			chars[i] = append(chars[i], other)
		}
		if stopRate(chars[i]...) < stopRate(chars[rarest]...) {
			rarest = i
		}
		// Adjacent letters are correlated, so each one narrows the search less than its own rate suggests.
		hitRate *= min(1, 3*stopRate(chars[i]...))
	}
	before := slices.Clone(chars[:rarest])
	slices.Reverse(before)
	var needles []needle
	for _, char := range chars[rarest] {
		cost := stopRate(char) + 3*hitRate/float64(len(chars[rarest]))
		needles = append(needles, needle{anchor: utf8.AppendRune(nil, char), before: before, after: chars[rarest+1:], cost: cost})
	}
	return needles
}

func totalCost(needles []needle) (cost float64) {
	for i := range needles {
		cost += needles[i].cost
	}
	return cost
}

// stopRate guesses how often, per byte of source code, a scan for chars stops.
func stopRate(chars ...rune) (rate float64) {
	const (
		commonestFirst = " et\tr0ansio,cl/xdu1fp)(m.g=\"_h2b:vAS-yT46CER3I{}8kwOP5MLDN*F97VB[]UG'X;<>H+W&zY!#K\\q|%j$Z`Q"
		perPass        = 0.002
	)
	for _, char := range chars {
		rate += perPass
		if rank := strings.IndexRune(commonestFirst, char); rank >= 0 {
			rate += 0.25 / float64(rank+3) * float64(len(commonestFirst)-rank) / float64(len(commonestFirst))
		}
	}
	return rate
}

// find returns a position, at or after from, in the next occurrence of n. It
// returns len(text) if there is none or ctx has ended.
func (n *needle) find(ctx context.Context, text []byte, from int) int {
	last := n.anchor[len(n.anchor)-1]
	for stops := uint16(1); stops != 0 || ctx.Err() == nil; stops++ {
		skipped := bytes.IndexByte(text[from:], last)
		if skipped < 0 {
			break
		}
		if from += skipped + 1; n.surrounds(text, from) {
			return from - 1
		}
	}
	return len(text)
}

// surrounds reports whether the literal is there, given the anchor's last byte just before end.
func (n *needle) surrounds(text []byte, end int) bool {
	tail := text[end:]
	for _, allowed := range n.after {
		char, size := utf8.DecodeRune(tail)
		if !slices.Contains(allowed, char) {
			return false
		}
		tail = tail[size:]
	}
	head, ok := bytes.CutSuffix(text[:end], n.anchor)
	for _, allowed := range n.before {
		char, size := utf8.DecodeLastRune(head)
		if !slices.Contains(allowed, char) {
			return false
		}
		head = head[:len(head)-size]
	}
	return ok
}
