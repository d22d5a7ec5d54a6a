// Package search lists directories, finds entries by name and searches the
// text of files, a page at a time and with the rights of its own process.
package search

import (
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/glob"
	"a13n-sandbox/proto/wire"
)

// envelopeBytes is the part of a response that is kept for all but a page's items.
const envelopeBytes = 1024

// Options configure a Service.
type Options struct {
	// ResponseBytes is the size of the largest response, as JSON.
	ResponseBytes uint64
}

// A Service keeps nothing between calls, and is safe for concurrent use. Its
// methods take valid params, and fail with an EIP error or their context's.
type Service struct{ options Options }

// New returns a Service.
func New(options Options) *Service {
	return &Service{options: options}
}

// A page gathers the items after an offset, until their number or size is reached.
type page[T proto.Message] struct {
	items   []T
	hasMore bool
	// What is left of the offset, the number of items, and their size as JSON.
	toSkip, slots, room uint64
	encoded             []byte
}

func newPage[T proto.Message](s *Service, offset, limit uint64) *page[T] {
	return &page[T]{toSkip: offset, slots: limit, room: max(s.options.ResponseBytes, envelopeBytes) - envelopeBytes}
}

// wants counts one more item, and reports whether to build it and call add.
// The caller stops once hasMore is set.
func (p *page[T]) wants() bool {
	if p.toSkip > 0 {
		p.toSkip--
		return false
	}
	p.hasMore = p.slots == 0
	return !p.hasMore
}

// add takes item if it fits, and else ends the page.
func (p *page[T]) add(item T) {
	if p.reserve(item) {
		p.items = append(p.items, item)
		p.slots--
	}
}

// reserve sets aside room for m if it fits, and else ends the page.
func (p *page[T]) reserve(m proto.Message) bool {
	p.encoded = wire.AppendJSON(p.encoded[:0], wire.Newest, m)
	size := uint64(len(p.encoded) + len(","))
	if p.hasMore = size > p.room; !p.hasMore {
		p.room -= size
	}
	return !p.hasMore
}

// check refuses a page that had no room for its first item, as its caller could never get past it.
func (p *page[T]) check(remedy string) error {
	if p.hasMore && len(p.items) == 0 {
		return wire.Errorf(eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, "the first item of this page is larger than a response may be; %s", remedy)
	}
	return nil
}

func parseGlob(field, text string) (glob.Glob, error) {
	pattern, err := glob.Parse(text)
	if err != nil {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "%s is not a valid glob: %v", field, err).WithField(field, "invalid_glob")
	}
	return pattern, nil
}
