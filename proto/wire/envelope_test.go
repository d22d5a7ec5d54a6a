package wire

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func call(members string) []byte {
	return []byte(`{"jsonrpc":"2.0","method":"m","params":{},` + members + `}`)
}

func TestRequestAndResponseSpelling(t *testing.T) {
	envelope := Envelope{ID: NumberID(-7), Session: `s"`, OwnerEpoch: math.MaxUint64}
	text := AppendRequest(nil, eip04, envelope, new(eipv1.SessionCloseParams))
	assert.Equal(t, `{"jsonrpc":"2.0","id":-7,"eip_session":"s\"","eip_owner_epoch":18446744073709551615,"method":"session.close","params":{}}`, string(text))
	request, err := ParseRequest(text)
	require.NoError(t, err)
	assert.Equal(t, Request{envelope, "session.close", []byte("{}")}, request)

	text = AppendResponse(nil, eip04, envelope, &eipv1.SessionCloseResult{Closed: true}, nil)
	assert.Equal(t, `{"jsonrpc":"2.0","id":-7,"eip_session":"s\"","result":{"closed":true}}`, string(text))
	response, err := ParseResponse(text, eip04)
	require.NoError(t, err)
	assert.Equal(t, Response{Envelope: Envelope{ID: "-7", Session: `s"`}, Result: []byte(`{"closed":true}`)}, response)

	busy := Errorf(eipv1.ErrorType_BUSY, "full")
	text = AppendResponse(nil, eip04, Envelope{}, nil, fmt.Errorf("wrapped: %w", busy))
	assert.Equal(t, `{"jsonrpc":"2.0","id":null,"error":{"code":-32030,`+
		`"data":{"dispatch_stage":"pre_dispatch","error_type":"busy","retry_hint":"after_capacity"},"message":"full"}}`, string(text))
	response, err = ParseResponse(text, eip04)
	require.NoError(t, err)
	requireSame(t, busy, response.Error)
}

func TestIDsAreKeptAsWritten(t *testing.T) {
	for _, id := range []string{`0`, `-9223372036854775808`, `"1"`, `"\u00e9"`, `"` + strings.Repeat("é", 64) + `"`} {
		request, err := ParseRequest(call(`"trace":[{}],"eip_session":null,"id": ` + id))
		require.NoError(t, err)
		assert.Equal(t, Envelope{ID: ID(id)}, request.Envelope)
	}
}

func TestBadRequestsKeepWhatTheAnswerNeeds(t *testing.T) {
	for _, text := range []string{``, ` `, `{`, `[1,`, `nul`, `{"id":1,}`, `{"id":1} x`, `{"id":1,"id":1}`, `{"params":{"a":1,"a":1}}`, "{\"id\":\"\xff\"}"} {
		request, err := ParseRequest([]byte(text))
		assert.Equal(t, eipv1.ErrorType_PARSE_ERROR, TypeOf(err), text)
		assert.Zero(t, request)
	}
	for text, recovered := range map[string]Envelope{
		`[]`: {}, `null`: {}, `"x"`: {}, `{}`: {},
		`{"id":1,"method":"m","params":{}}`:                   {ID: "1"},
		`{"jsonrpc":2.0,"id":1,"method":"m","params":{}}`:     {ID: "1"},
		`{"jsonrpc":"2.0","id":1,"method":1,"params":{}}`:     {ID: "1"},
		`{"jsonrpc":"2.0","id":1,"params":{}}`:                {ID: "1"},
		`{"jsonrpc":"2.0","id":1,"method":"m","params":[]}`:   {ID: "1"},
		`{"jsonrpc":"2.0","id":1,"method":"m","params":null}`: {ID: "1"},
	} {
		request, err := ParseRequest([]byte(text))
		assert.Equal(t, eipv1.ErrorType_INVALID_REQUEST, TypeOf(err), text)
		assert.Equal(t, recovered, request.Envelope, text)
	}
	for members, recovered := range map[string]Envelope{
		`"id":null`: {}, `"id":1.0`: {}, `"id":true`: {}, `"id":""`: {}, `"id":9223372036854775808`: {},
		`"id":"` + strings.Repeat("é", 65) + `"`: {},
		`"eip_session":"s"`:                      {Session: "s"},
		`"id":1,"eip_session":""`:                {ID: "1"},
		`"id":1,"eip_session":1`:                 {ID: "1"},
		`"id":1,"eip_owner_epoch":0`:             {ID: "1"},
		`"id":1,"eip_owner_epoch":"1"`:           {ID: "1"},
		`"id":1,"eip_x":null,"eip_session":"s"`:  {ID: "1", Session: "s"},
	} {
		request, err := ParseRequest(call(members))
		assert.Equal(t, eipv1.ErrorType_INVALID_REQUEST, TypeOf(err), members)
		assert.Equal(t, recovered, request.Envelope, members)
	}
}

func TestBadResponsesAreNotEIPErrors(t *testing.T) {
	for _, members := range []string{``, `,`, `,"result":{},"error":{}`, `,"error":{"code":1}`, `,"result":{},"eip_x":1`} {
		_, err := ParseResponse([]byte(`{"jsonrpc":"2.0","id":1`+members+`}`), eip03)
		require.Error(t, err, members)
		assert.Zero(t, TypeOf(err), members)
	}
}

func TestDeepNestingIsRefused(t *testing.T) {
	for depth, want := range map[int]eipv1.ErrorType_Enum{
		9_000: eipv1.ErrorType_INVALID_PARAMS, 10_000: eipv1.ErrorType_PARSE_ERROR, 1_000_000: eipv1.ErrorType_PARSE_ERROR,
	} {
		for opening, closing := range map[string]string{"[": "]", `{"kind":`: "}"} {
			deep := strings.Repeat(opening, depth) + "1" + strings.Repeat(closing, depth)
			request, err := ParseRequest([]byte(`{"jsonrpc":"2.0","id":1,"method":"shell.exec","params":{"request":{"command":` + deep + `}}}`))
			if err == nil {
				_, err = decodeParams(t, eip03, request.Method, string(request.Params))
			}
			assert.Equal(t, want, TypeOf(err))
			assert.Less(t, len(AsError(err).GetMessage()), 200)
		}
	}
}

func TestErrors(t *testing.T) {
	assert.Nil(t, AsError(nil))
	for err, want := range map[error]int32{context.DeadlineExceeded: -32040, context.Canceled: -32041, errors.New("x"): -32603} {
		assert.Equal(t, want, AsError(fmt.Errorf("wrapped: %w", err)).GetCode())
	}
	codes := map[int32]bool{}
	for kind := range eipv1.ErrorType_Enum_name {
		codes[Errorf(eipv1.ErrorType_Enum(kind), "").GetCode()] = true
	}
	assert.Len(t, codes, len(eipv1.ErrorType_Enum_name), "each type has its own code")

	message := Errorf(eipv1.ErrorType_DENIED, "open %s: denied", strings.Repeat("😀", 1<<16)).GetMessage()
	assert.Less(t, len(message), maxMessageBytes+16)
	assert.True(t, utf8.ValidString(message))
	assert.Regexp(t, "^open .*: denied$", message)
}

// Whatever a peer sends, the answer is one that it can parse and match.
func FuzzEnvelope(f *testing.F) {
	f.Add(call(`"id":"a\n","eip_session":"s","eip_owner_epoch":1`))
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"error":{"code":1}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		_, responseErr := ParseResponse(text, Newest)
		request, requestErr := ParseRequest(text)
		if requestErr == nil || responseErr == nil {
			require.True(t, json.Valid(text))
		}
		response, err := ParseResponse(AppendResponse(nil, Newest, request.Envelope, new(eipv1.SessionCloseResult), requestErr), Newest)
		require.NoError(t, err)
		require.Equal(t, Envelope{ID: request.ID, Session: request.Session}, response.Envelope)
		require.Equal(t, TypeOf(requestErr), response.Error.GetData().GetErrorType())
	})
}
