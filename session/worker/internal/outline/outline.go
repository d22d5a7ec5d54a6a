// Package outline summarizes a directory in one call: its tree, or the first lines of the documents in it.
package outline

import (
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/files"
)

// envelopeBytes is the part of a response that is kept for all but the result.
const envelopeBytes = 1024

// Options configure a Service.
type Options struct {
	// ResponseBytes is the size of the largest response, as JSON.
	ResponseBytes uint64
}

// A Service keeps nothing between calls, and is safe for concurrent use. Its
// methods take valid params, and fail with an EIP error or their context's.
type Service struct {
	files   *files.Service
	options Options
}

// New returns a Service that reads text through files.
func New(files *files.Service, options Options) *Service {
	return &Service{files: files, options: options}
}

// room is a number of bytes that are left.
type room uint64

// take spends n bytes, or reports false and spends nothing.
func (r *room) take(n uint64) bool {
	if n > uint64(*r) {
		return false
	}
	*r -= room(n)
	return true
}

// roomForItems returns what limit leaves beside frame, the longest result without items.
// The codec leaves out an empty array, so the one named items is counted here.
func (s *Service) roomForItems(limit uint64, frame proto.Message, items string) (room, error) {
	left := room(min(limit, max(s.options.ResponseBytes, envelopeBytes)-envelopeBytes))
	if !left.take(jsonSize(frame) + uint64(len(items)+len(`"":[],`))) {
		return 0, noRoom("an empty result")
	}
	return left, nil
}

func noRoom(what string) error {
	return wire.Errorf(eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, "there is no room for %s; raise result_byte_limit or max_response_bytes", what)
}

func jsonSize(m proto.Message) uint64 { return uint64(len(wire.AppendJSON(nil, wire.Newest, m))) }

// itemSize returns what m adds to a JSON array.
func itemSize(m proto.Message) uint64 { return jsonSize(m) + uint64(len(",")) }
