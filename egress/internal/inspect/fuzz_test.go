package inspect

import (
	"bufio"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAHelloShowsItsNameHoweverItIsCut(f *testing.F) {
	f.Add([]byte{0, 0, 0, 3, 200})
	const recordHeader = 5
	message := hello(f, "ok.test")[recordHeader:]
	f.Fuzz(func(t *testing.T, sizes []byte) {
		var records []byte
		for rest := message; len(rest) > 0; {
			size := len(rest)
			if len(sizes) > 0 {
				size, sizes = min(size, 1+int(sizes[0])), sizes[1:]
			}
			records, rest = append(append(records, handshakeRecord, 3, 1, byte(size>>8), byte(size)), rest[:size]...), rest[size:]
		}
		r := bufio.NewReaderSize(trickle(records), len(records))
		require.True(t, IsTLS(r))
		name, err := ServerName(r)
		require.NoError(t, err)
		require.Equal(t, "ok.test", name)
	})
}

// served returns the hosts of the requests that a server in Go would take from data.
func served(data string) (hosts []string) {
	for r := bufio.NewReader(strings.NewReader(data)); ; {
		for next, _ := r.Peek(1); string(next) == "\r" || string(next) == "\n"; next, _ = r.Peek(1) {
			_, _ = r.Discard(1)
		}
		request, err := http.ReadRequest(r)
		if err != nil || request.ProtoMajor != 1 {
			return hosts
		}
		hosts = append(hosts, request.Host)
		if _, err := io.Copy(io.Discard, request.Body); err != nil {
			return hosts
		}
	}
}

func FuzzAServerTakesOnlyRequestsThatWereSeen(f *testing.F) {
	f.Add(conversation)
	f.Fuzz(func(t *testing.T, data string) {
		var (
			seen      []string
			forwarded strings.Builder
		)
		for r := trickle([]byte(data)); ; {
			request, err := PeekRequest(r)
			if err != nil {
				break
			}
			if request == nil {
				_, _ = r.WriteTo(&forwarded)
				break
			}
			if seen = append(seen, request.Host); request.Forward(&forwarded, r) != nil {
				break
			}
		}
		for i, host := range served(forwarded.String()) {
			require.Less(t, i, len(seen), "a request for %q went by unseen", host)
			require.Equal(t, seen[i], host)
		}
	})
}
