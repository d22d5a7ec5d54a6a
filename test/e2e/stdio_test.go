//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func TestRequestsAreCheckedInOrder(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{Env: []string{"A13N_ENVD_FULL_CONTROL=false"}})
	ready := r.Session
	r.OpenSession()
	call := func(session, method, params string) string {
		if session != "" {
			session = fmt.Sprintf(`"eip_session":%q,`, session)
		}
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":"x",%s"method":%q,"params":%s}`, session, method, params)
	}
	const bad = `{"bogus":1}`
	// Each has the faults of those that follow, too.
	for _, c := range []struct {
		request, session string
		want             eipv1.ErrorType_Enum
	}{
		{`{"jsonrpc":"1.0",`, "", eipv1.ErrorType_PARSE_ERROR},
		{`{"jsonrpc":"1.0","id":"x","method":"no.such","params":{}}`, "", eipv1.ErrorType_INVALID_REQUEST},
		{call("gone", "no.such", bad), "gone", eipv1.ErrorType_METHOD_NOT_FOUND},
		{call("gone", "device.describe", bad), "gone", eipv1.ErrorType_INVALID_REQUEST},
		{call("", "shell.exec", bad), "", eipv1.ErrorType_INVALID_REQUEST},
		{call("gone", "shell.exec", bad), "gone", eipv1.ErrorType_NOT_INITIALIZED},
		{call(r.Session, "shell.exec", bad), r.Session, eipv1.ErrorType_UNSUPPORTED},
		{call(r.Session, "file.stat", bad), r.Session, eipv1.ErrorType_NOT_INITIALIZED},
		{call(ready, "file.stat", bad), ready, eipv1.ErrorType_INVALID_PARAMS},
	} {
		response := r.Ask(c.request)
		require.Equal(t, c.want.String(), response.Error.GetData().GetErrorType().String(), c.request)
		require.Equal(t, c.session, response.Session, c.request)
	}
}

func TestBadJSONIsAnsweredAndChangesNothing(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	write := func(extra string) string {
		return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"eip_session":%q,"method":"file.write_text","params":`+
			`{"context":{"operation_id":"w"},"path":{"path":%q},"mode":"create","text":"x"%s}}`, r.Session, r.Path("a"), extra)
	}
	for want, requests := range map[eipv1.ErrorType_Enum][]string{
		eipv1.ErrorType_PARSE_ERROR: {
			"", "not JSON", write(","), write("") + "{}", write(`,"text":"twice"`), write(`,"executable":NaN`),
			strings.Repeat("[", 10_000),
			write(`,"executable":` + strings.Repeat("[", 10_000) + strings.Repeat("]", 10_000)),
			write(`,"executable":` + strings.Repeat(`{"a":`, 10_000) + "1" + strings.Repeat("}", 10_000)),
		},
		eipv1.ErrorType_INVALID_REQUEST: {"[" + write("") + "]", strings.Replace(write(""), `"id":1,`, "", 1)},
		eipv1.ErrorType_INVALID_PARAMS:  {write(`,"colour":"red"`), write(`,"executable":"yes"`)},
	} {
		for _, request := range requests {
			require.Equal(t, want.String(), r.Ask(request).Error.GetData().GetErrorType().String(), "%.300s", request)
		}
	}
	require.Empty(t, r.Names(t))
	require.Nil(t, r.Ask(write("")).Error)
}

func TestBrokenFramingEndsTheDaemonAndLeavesNothingHalfDone(t *testing.T) {
	t.Parallel()
	const dataHeader = "Content-Type: application/vnd.a13n.eip-data\r\n"
	for name, c := range map[string]struct {
		bytes   string
		thenEOF bool
	}{
		"huge length":        {bytes: "Content-Length: 99999999999\r\n\r\n"},
		"length past 64 bit": {bytes: "Content-Length: 99999999999999999999999\r\n\r\n"},
		"negative length":    {bytes: "Content-Length: -1\r\n\r\n"},
		"no length":          {bytes: "Content-Type: application/json\r\n\r\n"},
		"no header":          {bytes: "{}\n"},
		"endless header":     {bytes: strings.Repeat("x", 9000)},
		"not UTF-8":          {bytes: "Content-Length: 1\r\n\r\n\xff"},
		"huge data frame":    {bytes: dataHeader + "Content-Length: 99999999\r\n\r\n"},
		"bad data frame":     {bytes: dataHeader + "Content-Length: 4\r\n\r\nEIPD"},
		"EOF in a header":    {"Content-Len", true},
		"EOF in a request":   {"Content-Length: 100\r\n\r\n{", true},
		"EOF in a chunk":     {dataHeader + "Content-Length: 100\r\n\r\nEIPD\x01\x03", true},
	} {
		t.Run(name, func(t *testing.T) {
			r, nap := harness.OpenRaw(t, harness.Config{}), harness.NewNap()
			r.Must(&eipv1.ProcessStartParams{Context: r.Fresh(), Request: napping(nap, "NAP")}, nil)
			nap.Await(t, 1)
			r.Write(t, "a", "old")
			sendChunk(r, attachWriter(r, "a"), 0, "half")

			r.SendBytes(c.bytes)
			if c.thenEOF {
				r.CloseStdin()
			}
			require.Equal(t, 1, r.ExitCode())
			require.Contains(t, r.Log.String(), "a13n-envd failed: ")
			require.Zero(t, nap.Count())
			require.Equal(t, []string{"a"}, r.Names(t))
			require.Equal(t, "old", r.Read(t, "a"))
		})
	}
}

func TestAFailedGreetingIsAnsweredAndEndsTheDaemon(t *testing.T) {
	t.Parallel()
	software := &eipv1.Software{Name: "test", Version: "1"}
	for first, want := range map[proto.Message]eipv1.ErrorType_Enum{
		&eipv1.DeviceDescribeParams{}: eipv1.ErrorType_NOT_INITIALIZED,
		&eipv1.InitializeParams{Client: software, SupportedProtocolVersions: []string{"9.9"}}:                              eipv1.ErrorType_PROTOCOL_INCOMPATIBLE,
		&eipv1.InitializeParams{Client: software, SupportedProtocolVersions: []string{"0.2"}, ExpectedDeviceId: "another"}: eipv1.ErrorType_PROTOCOL_INCOMPATIBLE,
	} {
		r := harness.StartRaw(t, harness.Config{})
		require.Equal(t, want, r.Try(first))
		require.Zero(t, r.ExitCode())
	}
}

func TestASecondGreetingIsRefused(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	again := &eipv1.InitializeParams{Client: &eipv1.Software{Name: "test", Version: "1"}, SupportedProtocolVersions: []string{"0.2"}}
	require.Equal(t, eipv1.ErrorType_ALREADY_INITIALIZED, r.Try(again))
	r.Must(&eipv1.DeviceDescribeParams{}, nil)
}

func TestADataFrameBeforeTheGreetingIsFatal(t *testing.T) {
	t.Parallel()
	r := harness.StartRaw(t, harness.Config{})
	r.SendFrame(wire.Frame{Kind: wire.FrameAttach, Session: "s", Handle: "h"})
	require.Equal(t, 1, r.ExitCode())
}
