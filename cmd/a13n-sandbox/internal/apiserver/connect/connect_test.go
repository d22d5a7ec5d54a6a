package connect

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/quota"
)

type message struct {
	Data []byte `json:"data"`
}

func FuzzFrames(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x02{}\x00\x00\x00\x00\x0f{\"data\":\"YQ==\"}"))
	f.Add([]byte("\x00\xff\xff\xff\xff"))
	f.Add([]byte("\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, content []byte) {
		unbounded := new(quota.Ledger).Claim()
		for body := bytes.NewBuffer(content); ; {
			rest := body.Bytes()
			if _, err := ReadFrame[message](body, unbounded); errors.Is(err, io.EOF) {
				require.Empty(t, rest)
				break
			} else if err != nil {
				require.Equal(t, InvalidArgument, err.(*Error).Code) //nolint:errorlint // it is never wrapped
				break
			}
			require.Equal(t, headerBytes+int(binary.BigEndian.Uint32(rest[1:])), len(rest)-body.Len())
		}

		sent := httptest.NewRecorder()
		require.NoError(t, NewStream[message](sent).Send(message{content}))
		read, err := ReadFrame[message](sent.Body, unbounded)
		require.NoError(t, err)
		require.Equal(t, string(content), string(read.Data))
	})
}
