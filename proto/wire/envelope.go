package wire

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// An ID pairs a response with its request. It is the JSON text of the
// request's id, and empty when that could not be recovered.
type ID string

// NumberID returns the ID for an integer.
func NumberID(n int64) ID { return ID(strconv.FormatInt(n, 10)) }

// An Envelope is what a call carries besides its method and params.
type Envelope struct {
	ID ID
	// Session is empty for Device methods.
	Session string
	// OwnerEpoch is zero when absent. Responses never have one.
	OwnerEpoch uint64
}

// A Request is a parsed JSON-RPC request.
type Request struct {
	Envelope
	Method string
	// Params is a JSON object, and a slice of the parsed text.
	Params []byte
}

// A Response is a parsed JSON-RPC response, with either a Result or an Error.
type Response struct {
	Envelope
	// Result is a slice of the parsed text.
	Result []byte
	Error  *eipv1.Error
}

const (
	maxIDBytes      = 128
	maxSessionBytes = 1024
)

// AppendRequest appends a call of the method that takes params.
func AppendRequest(dst []byte, d Dialect, envelope Envelope, params proto.Message) []byte {
	dst = envelope.open(dst)
	if envelope.OwnerEpoch != 0 {
		dst = strconv.AppendUint(append(dst, `,"eip_owner_epoch":`...), envelope.OwnerEpoch, 10)
	}
	dst = appendString(append(dst, `,"method":`...), MethodOf(params).GetName())
	return append(AppendJSON(append(dst, `,"params":`...), d, params), '}')
}

// AppendResponse appends the answer to a request: err if it is not nil, else result.
func AppendResponse(dst []byte, d Dialect, envelope Envelope, result proto.Message, err error) []byte {
	member := `,"result":`
	if err != nil {
		member, result = `,"error":`, AsError(err)
	}
	return append(AppendJSON(append(envelope.open(dst), member...), d, result), '}')
}

func (e Envelope) open(dst []byte) []byte {
	dst = append(dst, `{"jsonrpc":"2.0","id":`...)
	if e.ID == "" {
		dst = append(dst, "null"...)
	}
	dst = append(dst, e.ID...)
	if e.Session != "" {
		dst = appendString(append(dst, `,"eip_session":`...), e.Session)
	}
	return dst
}

// ParseRequest parses a request. On an error, which is parse_error or
// invalid_request, the Envelope has as much as could be recovered for the answer.
func ParseRequest(text []byte) (Request, error) {
	raw, err := splitEnvelope(text)
	if err != nil {
		return Request{}, err
	}
	var request Request
	request.Envelope, err = raw.envelope()
	method, methodErr := unquote(raw.method)
	switch {
	case err != nil:
	case request.ID == "":
		err = errors.New("id is required: EIP has no notifications")
	case methodErr != nil:
		err = inField("method", methodErr)
	case !bytes.HasPrefix(raw.params, []byte("{")):
		err = errors.New("params must be an object, {} at least")
	}
	if err != nil {
		return request, Errorf(eipv1.ErrorType_INVALID_REQUEST, "%v", err)
	}
	request.Method, request.Params = string(method), raw.params
	return request, nil
}

// ParseResponse parses a response. Its own error means that text is none; a
// call that failed has Response.Error.
func ParseResponse(text []byte, d Dialect) (Response, error) {
	raw, err := splitEnvelope(text)
	if err != nil {
		return Response{}, errors.New(AsError(err).GetMessage())
	}
	response := Response{Result: raw.result}
	if response.Envelope, err = raw.envelope(); err != nil {
		return response, err
	}
	if (raw.result == nil) == (raw.error == nil) {
		return response, errors.New("a response must have either a result or an error")
	}
	if raw.error != nil {
		response.Error = new(eipv1.Error)
		err = inField("error", UnmarshalJSON(raw.error, d, response.Error))
	}
	return response, err
}

// A rawEnvelope has each member's JSON text, or nil.
type rawEnvelope struct {
	version, id, session, epoch   []byte
	method, params, result, error []byte
	reserved                      []byte // the name of an unknown eip_ member
}

// splitEnvelope checks the syntax of the whole text before anything is judged by its meaning.
func splitEnvelope(text []byte) (rawEnvelope, error) {
	var raw rawEnvelope
	isObject := false
	err := scan(text, func(s *scanner) error {
		if isObject = s.PeekKind() == '{'; !isObject {
			_, err := s.raw()
			return err
		}
		return s.members(func(name []byte) error {
			value, err := s.raw()
			raw.set(name, value)
			return err
		})
	})
	switch {
	case err != nil:
		return raw, Errorf(eipv1.ErrorType_PARSE_ERROR, "%v", err)
	case !isObject:
		return raw, Errorf(eipv1.ErrorType_INVALID_REQUEST, "a message must be one JSON object: EIP has no batches")
	default:
		return raw, nil
	}
}

func (raw *rawEnvelope) set(name, value []byte) {
	if string(value) == "null" {
		value = nil
	}
	switch string(name) {
	case "jsonrpc":
		raw.version = value
	case "id":
		raw.id = value
	case "eip_session":
		raw.session = value
	case "eip_owner_epoch":
		raw.epoch = value
	case "method":
		raw.method = value
	case "params":
		raw.params = value
	case "result":
		raw.result = value
	case "error":
		raw.error = value
	default:
		if bytes.HasPrefix(name, []byte("eip_")) {
			raw.reserved = name
		}
	}
}

func (raw *rawEnvelope) envelope() (Envelope, error) {
	var e Envelope
	if isValidID(raw.id) {
		e.ID = ID(raw.id)
	}
	if session, _ := unquote(raw.session); len(session) <= maxSessionBytes {
		e.Session = string(session)
	}
	if raw.epoch != nil {
		if epoch, err := strconv.ParseUint(string(raw.epoch), 10, 64); err == nil {
			e.OwnerEpoch = epoch
		}
	}
	switch version, _ := unquote(raw.version); {
	case string(version) != "2.0":
		return e, errors.New(`jsonrpc must be "2.0"`)
	case raw.id != nil && e.ID == "":
		return e, fmt.Errorf("id must be a 64-bit integer or a string of 1 to %d bytes", maxIDBytes)
	case raw.session != nil && e.Session == "":
		return e, fmt.Errorf("eip_session must be a string of 1 to %d bytes", maxSessionBytes)
	case raw.epoch != nil && e.OwnerEpoch == 0:
		return e, errors.New("eip_owner_epoch must be a positive integer")
	case raw.reserved != nil:
		return e, fmt.Errorf("the envelope has no member %s", excerpt(raw.reserved))
	default:
		return e, nil
	}
}

func isValidID(id []byte) bool {
	if len(id) > 0 && id[0] == '"' {
		text, _ := unquote(id)
		return len(text) >= 1 && len(text) <= maxIDBytes
	}
	_, err := strconv.ParseInt(string(id), 10, 64)
	return err == nil
}
