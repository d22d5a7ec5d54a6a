package wire

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
	"net/textproto"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
)

func FuzzStreamAgreesWithTextproto(f *testing.F) {
	const control, data = "Content-Length: 2\r\nContent-Type: " + controlContentType + "\r\n\r\n{}", "content-type:\t" + dataContentType + "\r\nCONTENT-LENGTH:1 \r\n\r\n\xff"
	f.Add(control + data + control)
	f.Add("X-1: y\r\nContent-Length: 0\r\n\r\n" + control)
	f.Fuzz(func(t *testing.T, text string) {
		limits := MessageLimits{ControlBytes: 64, DataBytes: 64}
		whole, trickled := NewStream(strings.NewReader(text), nil, limits), NewStream(iotest.OneByteReader(strings.NewReader(text)), nil, limits)
		reference := textproto.NewReader(bufio.NewReader(strings.NewReader(text)))
		for {
			kind, body, err := whole.ReadMessage()
			_, sameBody, sameErr := trickled.ReadMessage()
			require.Equal(t, err == nil, sameErr == nil, "how the bytes arrive must not matter: %v, %v", err, sameErr)
			if err != nil {
				return
			}
			header, err := reference.ReadMIMEHeader()
			require.NoError(t, err)
			require.Equal(t, []string{strconv.Itoa(len(body.Bytes))}, header["Content-Length"])
			require.Equal(t, strings.EqualFold(header.Get("Content-Type"), dataContentType), kind == DataMessage)
			want := make([]byte, len(body.Bytes))
			_, err = io.ReadFull(reference.R, want)
			require.NoError(t, err)
			require.Equal(t, string(want), string(body.Bytes))
			require.Equal(t, string(want), string(sameBody.Bytes))
			body.Release()
			sameBody.Release()
		}
	})
}

// respell writes what package json reads in text with other escapes, spaces and order.
func respell(t *testing.T, text []byte) []byte {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var value any
	require.NoError(t, decoder.Decode(&value))
	respelled, err := json.MarshalIndent(value, "", "\t")
	require.NoError(t, err)
	return respelled
}

func FuzzCodecAgreesWithPackageJSON(f *testing.F) {
	methods := Methods()
	for i, method := range methods {
		f.Add(uint8(i), AppendJSON(nil, Newest, sample(2, Newest, method.NewParams())))
	}
	f.Fuzz(func(t *testing.T, index uint8, text []byte) {
		method := methods[int(index)%len(methods)]
		got := method.NewParams()
		if UnmarshalJSON(text, Newest, got) != nil {
			return
		}
		for _, spelling := range [][]byte{text, AppendJSON(nil, Newest, got)} {
			again := method.NewParams()
			require.NoError(t, UnmarshalJSON(respell(t, spelling), Newest, again))
			require.True(t, proto.Equal(got, again), "%v became %v", got, again)
		}
	})
}

func FuzzRequestAgreesWithPackageJSON(f *testing.F) {
	f.Add([]byte(`{"jsonrpc":"2.0","id":"\u0061","eip_session":"s\n","eip_owner_epoch":7,"method":"file.stat","params":{"path":"/"}}`))
	f.Add([]byte(` {"params" : {"a":[{}]}, "\u006dethod":"x", "id":-1, "jsonrpc":"2.0"} `))
	f.Fuzz(func(t *testing.T, text []byte) {
		request, err := ParseRequest(text)
		if err != nil {
			return
		}
		var members map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(text, &members))
		require.Equal(t, string(members["params"]), string(request.Params))
		require.JSONEq(t, string(members["id"]), string(request.ID))
		want := Request{Envelope: Envelope{ID: request.ID}, Params: request.Params}
		for name, field := range map[string]any{"method": &want.Method, "eip_session": &want.Session, "eip_owner_epoch": &want.OwnerEpoch} {
			if member, given := members[name]; given {
				require.NoError(t, json.Unmarshal(member, field))
			}
		}
		require.Equal(t, want, request)
	})
}
