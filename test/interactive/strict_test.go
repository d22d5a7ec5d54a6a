//go:build linux

package interactive

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/reflect/protoregistry"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func extensionMethods(t *testing.T) (names []string) {
	methods := eipv1.File_eip_v1_extensions_proto.Services().Get(0).Methods()
	for i := range methods.Len() {
		params := try(protoregistry.GlobalTypes.FindMessageByName(methods.Get(i).Input().FullName())).ok(t)
		names = append(names, wire.MethodOf(params.New().Interface()).GetName())
	}
	return names
}

func TestNoExtensionMethodShowsWithoutTheOptIn(t *testing.T) {
	t.Parallel()
	harness.Over(t, []harness.Carrier{harness.Stdio, harness.HTTP, harness.WebSocket}, func(t *testing.T) {
		for version := eipv1.Version_EARLY_0_1; version <= eipv1.Version_EIP_0_4; version++ {
			s := harness.Open(t, harness.Config{Version: version})
			for _, name := range extensionMethods(t) {
				require.NotContains(t, s.Descriptor().GetAvailableMethods(), name)
				require.NotContains(t, s.Daemon.Descriptor().GetAvailableMethods(), name)
			}
			try(s.ProcessList(s.Ctx, &eipv1.ProcessListParams{})).fails(t, eipv1.ErrorType_METHOD_NOT_FOUND)
			try(s.Run(s.Ctx, onTerminal(client.Argv("true")), client.Streams{})).fails(t, eipv1.ErrorType_UNSUPPORTED)
			require.NoError(t, s.Daemon.Close())
		}
		require.Contains(t, open(t, harness.Config{Version: eipv1.Version_EIP_0_2}).Descriptor().GetAvailableMethods(), "output.follow")
	})
}

func TestNoExtensionFieldShowsWithoutTheOptIn(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	exec := func(script, more string) wire.Response {
		return r.Ask(fmt.Sprintf(`{"jsonrpc":"2.0","id":1000,"method":"shell.exec","eip_session":%q,"params":{"context":{"operation_id":%q},`+
			`"request":{"command":{"kind":"shell","profile_id":"default","script":%q}%s}}}`, r.Session, r.Fresh().GetOperationId(), script, more))
	}
	for script, more := range map[string]string{"kill -USR1 $$": "", string(harness.NewNap()): `,"limits":{"wall_time_ms":1}`} {
		response := exec(script, more)
		require.Nil(t, response.Error)
		require.Contains(t, string(response.Result), `"termination_reason"`)
		require.NotRegexp(t, `"(signal_number|limit|first_offset)"`, string(response.Result))
	}
	for _, more := range []string{`,"keep_tail":true`, `,"terminal":{"rows":1,"columns":1}`} {
		require.Equal(t, eipv1.ErrorType_INVALID_PARAMS, exec("true", more).Error.GetData().GetErrorType(), more)
	}
}

func TestADigestCannotBeSkippedWithoutTheOptIn(t *testing.T) {
	t.Parallel()
	r := harness.OpenRaw(t, harness.Config{})
	response := r.Ask(fmt.Sprintf(`{"jsonrpc":"2.0","id":1000,"method":"file.open_reader","eip_session":%q,"params":{"context":{"operation_id":%q},`+
		`"path":{"path":"/bin/sh"},"skip_digest":true}}`, r.Session, r.Fresh().GetOperationId()))
	require.Equal(t, eipv1.ErrorType_INVALID_PARAMS, response.Error.GetData().GetErrorType())
	require.Contains(t, response.Error.GetMessage(), "skip_digest")
}

func TestTheCLIFallsBackToPlainEIP(t *testing.T) {
	t.Parallel()
	// Like another daemon, this refuses the first greeting and hangs up. The real one takes the second.
	refusal := wire.AppendResponse(nil, wire.Newest, wire.Envelope{ID: wire.NumberID(1)}, nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "unknown field"))
	plain := func(args ...string) *cli {
		const script = `sh -c 'mkdir asked 2>/dev/null || exec "$DAEMON"; read -r header; printf "Content-Length: %s\r\n\r\n%s" ${#REFUSAL} "$REFUSAL"; cat >/dev/null'`
		c := newCLI(t, append([]string{args[0], "--via", script}, args[1:]...)...)
		c.Env = append(c.Env, "DAEMON="+harness.Binary(t, "a13n-envd"), "REFUSAL="+string(refusal), "A13N_ENVD_FULL_CONTROL=true", "A13N_ENVD_DEVICE_ID=plain")
		return c
	}
	c := plain("exec", "--", "cat")
	c.Stdin = strings.NewReader("polled")
	require.Equal(t, "polled", c.output(t))
	plain("exec", "-t", "--", "true").fails(t, "extensions")
	plain("watch").fails(t, "extensions")
}
