package client

import (
	"bytes"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// appendRequest encodes a call as JSON, or says why it must not be sent.
func appendRequest(text []byte, to route, id wire.ID, params proto.Message) ([]byte, error) {
	text = wire.AppendRequest(text, to.dialect, wire.Envelope{ID: id, Session: to.session, OwnerEpoch: to.ownerEpoch}, params)
	if err := to.checkSize(len(text)); err != nil {
		return text, err
	}
	// Encoding replaces bytes that are not UTF-8, which would name another file or run another command.
	if bytes.Contains(text, []byte(string(utf8.RuneError))) {
		return text, checkUTF8(params)
	}
	return text, nil
}

// checkSize refuses a request on which the daemon may hang up, ending every other call too.
func (to route) checkSize(size int) error {
	if limit := to.limits.GetMaxRequestBytes(); limit > 0 && uint64(size) > limit {
		return wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "a request of %d bytes exceeds the daemon's limit of %d", size, limit)
	}
	return nil
}

func checkUTF8(params proto.Message) error {
	if _, err := proto.Marshal(params); err != nil {
		return wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "EIP can carry only UTF-8 in paths, arguments and text")
	}
	return nil
}

func decodeResponse(response wire.Response, to route, params, result proto.Message) error {
	if response.Error != nil {
		return response.Error
	}
	if err := wire.UnmarshalJSON(response.Result, to.dialect, result); err != nil {
		return fmt.Errorf("the daemon's answer to %s is malformed: %w", wire.MethodOf(params).GetName(), err)
	}
	return nil
}
