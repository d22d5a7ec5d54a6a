package files

import (
	"bytes"
	"context"
	"io"
	"math"
	"strconv"
	"unicode/utf8"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/fsmap"
)

// envelopeBytes covers all of a response but the path, the text and truncated_lines.
const envelopeBytes = 1024

// ReadText returns a page of lines, which ends early rather than outgrow a response.
func (s *Service) ReadText(ctx context.Context, params *eipv1.FileReadTextParams) (*eipv1.FileReadTextResult, error) {
	file, info, err := OpenSource(params.GetPath())
	if err != nil {
		return nil, err
	}
	defer release(file)
	return s.ReadPage(ctx, file, info, params, s.options.ResponseBytes)
}

// ReadPage is ReadText for what OpenSource returned, and for a response of another size.
func (*Service) ReadPage(
	ctx context.Context, file io.Reader, info *eipv1.FileInfo, params *eipv1.FileReadTextParams, responseBytes uint64,
) (*eipv1.FileReadTextResult, error) {
	path := params.GetPath()
	p := page{
		scanner:     newTextScanner(ctx, path, file),
		lineLength:  params.GetMaxLineLength(),
		textRoom:    math.MaxUint64,
		encodedRoom: responseBytes - min(responseBytes, envelopeBytes+EncodedSize([]byte(path))),
	}
	if limit := params.GetTextByteLimit(); limit > 0 {
		p.textRoom = limit
	}
	hasMore := p.fill(params.GetLineOffset(), params.GetLineLimit())
	if p.scanner.err != nil {
		return nil, fsmap.Error("read", path, p.scanner.err)
	}
	if hasMore && p.lines == 0 {
		return nil, wire.Errorf(eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED,
			"line %d of %q does not fit in a page; lower max_line_length", params.GetLineOffset()+1, path)
	}
	return &eipv1.FileReadTextResult{
		Info:           info,
		Text:           string(p.text),
		LineOffset:     params.GetLineOffset(),
		LinesRead:      p.lines,
		HasMore:        hasMore,
		TruncatedLines: p.truncated,
	}, nil
}

// page collects whole lines for as long as they fit.
type page struct {
	scanner    *textScanner
	lineLength uint64 // in code points
	// What is left, as UTF-8 and as JSON.
	textRoom, encodedRoom uint64

	text      []byte
	lines     uint64
	truncated []uint64
}

// fill reports whether the file goes on after the page.
func (p *page) fill(offset, limit uint64) (hasMore bool) {
	for p.scanner.lines < offset {
		if p.scanner.next() == nil {
			return false
		}
	}
	for p.lines < limit {
		piece := p.scanner.next()
		if piece == nil {
			return false
		}
		start := len(p.text)
		if !p.addLine(piece, offset+p.lines+1) {
			p.text = p.text[:start]
			return true
		}
		if p.scanner.err != nil {
			return false
		}
		p.lines++
	}
	return p.scanner.hasMore()
}

// addLine takes in the line that starts with piece, and reports whether it fitted.
func (p *page) addLine(piece []byte, number uint64) bool {
	charactersLeft, cut := p.lineLength, false
	for ; piece != nil; piece = p.scanner.next() {
		content := bytes.TrimSuffix(piece, []byte{'\n'})
		head, characters := firstCharacters(content, charactersLeft)
		charactersLeft -= characters
		cut = cut || len(head) < len(content)
		if !p.add(head) || !p.add(piece[len(content):]) {
			return false
		}
		if endsLine(piece) {
			break
		}
	}
	if cut {
		if !spend(&p.encodedRoom, uint64(len(strconv.FormatUint(number, 10))+len(","))) {
			return false
		}
		p.truncated = append(p.truncated, number)
	}
	return true
}

func (p *page) add(text []byte) bool {
	if !spend(&p.textRoom, uint64(len(text))) || !spend(&p.encodedRoom, EncodedSize(text)) {
		return false
	}
	p.text = append(p.text, text...)
	return true
}

func spend(room *uint64, cost uint64) bool {
	if cost > *room {
		return false
	}
	*room -= cost
	return true
}

// firstCharacters returns at most limit code points of text, and their number.
func firstCharacters(text []byte, limit uint64) ([]byte, uint64) {
	var count uint64
	for i, b := range text {
		if utf8.RuneStart(b) {
			if count == limit {
				return text[:i], count
			}
			count++
		}
	}
	return text, count
}

// EncodedSize returns the length of text inside a JSON string.
func EncodedSize(text []byte) uint64 {
	size := len(text)
	for _, b := range text {
		switch {
		case b == '"', b == '\\', b == '\b', b == '\f', b == '\n', b == '\r', b == '\t':
			size += len(`\n`) - 1
		case b < ' ':
			size += len(`\u0000`) - 1
		}
	}
	return uint64(size)
}
