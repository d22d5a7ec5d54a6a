package wire

import (
	"crypto/sha256"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

const someContext = `"context":{"operation_id":"a"}`

func decodeParams(t *testing.T, d Dialect, name, text string) (proto.Message, error) {
	t.Helper()
	method, err := LookupMethod(d, name)
	require.NoError(t, err)
	return DecodeParams([]byte(text), d, method)
}

func TestProfileRejects(t *testing.T) {
	type cases = map[string]string
	for _, group := range []struct {
		kind     proto.Message
		template string
		faults   cases
	}{
		{new(eipv1.CallContext), `%s`, cases{
			``: "empty", `null`: "must be an object", `[]`: "must be an object", `{}`: "operation_id is required",
			`{"operation_id":"a"`:                     "invalid JSON",
			`{"operation_id":"a",}`:                   "invalid JSON",
			`{"operation_id":"a"}{}`:                  "more follows",
			"\uFEFF{}":                                "invalid JSON",
			`{"Operation_id":"a"}`:                    `has no field "Operation_id"`,
			`{"operationId":"a"}`:                     "has no field",
			`{"operation_id":"a","operation_id":"a"}`: "duplicate",
		}},
		{new(eipv1.CallContext), `{"operation_id":%s}`, cases{
			`null`: "must be a string", `1`: "must be a string", `""`: "at least 1 char", "\"\xff\"": "invalid JSON",
			`"\ud800"`: "invalid JSON", "\"\n\"": "invalid JSON", `"` + strings.Repeat("é", 129) + `"`: "at most 128 char",
		}},
		{new(eipv1.CallContext), `{"operation_id":"a","timeout_ms":%s}`, cases{
			`"1"`: "integer", `1.0`: "integer", `1e3`: "integer", `-1`: "integer", `true`: "integer", `18446744073709551616`: "integer",
			`0`: "at least 1", `10 1`: "invalid JSON", `NaN`: "invalid JSON", `Infinity`: "invalid JSON",
		}},
		{new(eipv1.ExecutionIdentity), `{"gid":0%s}`, cases{``: "uid is required", `,"uid":4294967296`: "32-bit"}},
		{new(eipv1.SessionCloseResult), `{"closed":%s}`, cases{`1`: "true or false", `"true"`: "true or false", `null`: "true or false"}},
		{new(eipv1.OperationCancelResult), `{"status":%s}`, cases{
			`"NOT_FOUND"`: "must be one of", `"unspecified"`: "must be one of", `"other"`: "must be one of", `3`: "must be a string",
		}},
		{new(eipv1.Executable), `{%s}`, cases{
			``: "kind must be one of name, path", `"kind":1`: "kind must be one of", `"kind":"name"`: "name is required",
			`"kind":"name","name":"a","path":{"path":"/"}`: `has no field "path"`,
			`"kind":"name","kind":"name","name":"a"`:       "duplicate",
			`"kind":"path","path":"/a"`:                    "path must be an object",
			`"kind":"path","path":{}`:                      "path.path is required",
			`"kind":"path","path":{"path":"/","x":1}`:      `has no field "x"`,
			`"kind":"path","path":{"path":"/","":""}`:      `has no field ""`,
		}},
		{new(eipv1.DirectoryEntry), `{"name":"","path":"%s"}`, cases{
			``: "absolute", `a`: "absolute", `/a/`: "absolute", `//a`: "absolute", `/./a`: "absolute", `/a/..`: "absolute", `/\u0000`: "absolute",
		}},
		{new(eipv1.CommandEnvironment), `{%s}`, cases{
			`"set":null`: "must be an object", `"unset":null`: "must be an array", `"unset":["a",null]`: "unset.1 must be a string",
			`"set":{"A":1}`: `set."A" must be a string`, `"set":{"A":"","\u0041":""}`: "duplicate",
			`"unset":[` + strings.Repeat(`"",`, maxItems) + `""]`: "at most 131072 items",
		}},
		{new(eipv1.InitializeParams), `{"client":{"name":"","version":""%s}`, cases{
			`,"x":1}`: `client has no field "x"`, `},"supported_protocol_versions":[]`: "at least 1 items",
		}},
		{new(eipv1.ProcessWriteStdinParams), `{` + someContext + `,"handle":"h","data":{%s}}`, cases{
			`"data":"YQ"`: "encoding is required", `"encoding":"base64"`: "data.data is required", `"encoding":"hex","data":""`: `must be "base64"`,
			`"encoding":"base64","data":"YQ=="`: "without padding", `"encoding":"base64","data":"YR"`: "standard base64",
			`"encoding":"base64","data":"-_8"`: "standard base64", `"encoding":"base64","data":"Y\nQ"`: "standard base64",
		}},
		{new(eipv1.Boundary), `{"policy_digest":"%s"}`, cases{
			strings.Repeat("A", 64): "hex", strings.Repeat("a", 63): "hex", "ag" + strings.Repeat("a", 62): "hex",
		}},
		{new(eipv1.ProcessStatus), `{"phase":"running","cleanup":"pending","started_at":"%s"}`, cases{
			"2026-01-02t03:04:05Z": "RFC 3339", "2026-01-02T03:04:05z": "RFC 3339", "2026-01-02T03:04:05": "RFC 3339",
			"2026-02-30T03:04:05Z": "RFC 3339", "2026-01-02T3:04:05Z": "RFC 3339", "2026-01-02T03:04:05,5Z": "RFC 3339",
			"2026-01-02T03:04:05.1234567891Z": "RFC 3339", "9999-12-31T23:59:59-01:00": "RFC 3339",
		}},
	} {
		for fault, want := range group.faults {
			text := fmt.Sprintf(group.template, fault)
			assert.ErrorContains(t, UnmarshalJSON([]byte(text), Newest, proto.Clone(group.kind)), want, excerpt(text))
		}
	}
}

func TestProfileAcceptsAndCanonicalises(t *testing.T) {
	status := func(stamp string) string {
		return `{"cleanup":"pending","phase":"running","started_at":"` + stamp + `"}`
	}
	longID := `{"operation_id":"` + strings.Repeat("😀", 128) + `"}`
	for _, c := range []struct {
		kind       proto.Message
		text, want string
	}{
		{new(eipv1.CallContext), " {\r\n\"timeout_ms\" : null, \"operation_\\u0069d\":\"\\u003c\\u00e9\"}\n", `{"operation_id":"<é"}`},
		{new(eipv1.CallContext), longID, longID},
		{new(eipv1.Executable), `{"name":"ls","kind":"name"}`, `{"kind":"name","name":"ls"}`},
		{new(eipv1.CommandEnvironment), `{"set":{},"unset":[]}`, `{}`},
		{new(eipv1.CommandLimits), `{"stdin_bytes":0,"wall_time_ms":null}`, `{"stdin_bytes":0}`},
		{new(eipv1.ProcessStatus), status("2026-01-02T03:04:05.0+01:30"), status("2026-01-02T01:34:05Z")},
		{new(eipv1.ProcessStatus), status("2026-01-02T03:04:05.1Z"), status("2026-01-02T03:04:05.100Z")},
		{new(eipv1.ProcessStatus), status("2026-01-02T03:04:05.1234Z"), status("2026-01-02T03:04:05.123400Z")},
		{new(eipv1.ProcessStatus), status("2026-01-02T03:04:05.1234567Z"), status("2026-01-02T03:04:05.123456700Z")},
	} {
		require.NoError(t, UnmarshalJSON([]byte(c.text), Newest, c.kind))
		assert.Equal(t, c.want, string(AppendJSON(nil, Newest, c.kind)))
	}
}

func TestEncodingWritesRequiredZerosAndAllBits(t *testing.T) {
	const want = `{"content_complete":false,"preview":{"data":"/w","encoding":"base64"},"produced_bytes":18446744073709551615,` +
		`"producer_complete":false,"reference":"` + "\uFFFD" + `","retained_bytes":0}`
	info := &eipv1.OutputInfo{Reference: "\xff", ProducedBytes: math.MaxUint64, Preview: []byte{0xff}}
	assert.Equal(t, want, string(AppendJSON(nil, Newest, info)))
}

func TestEachDialectHasItsOwnFields(t *testing.T) {
	open := &eipv1.SessionOpenParams{
		ExpectedDeviceId: "d", ExpectedGeneration: 1, ProtocolVersion: "0.3",
		Configuration: &eipv1.SessionConfiguration{WorkingDirectory: "/w", Commands: new(false)},
	}
	const (
		flat   = `{"expected_device_id":"d","expected_generation":1,"protocol_version":"0.3","working_directory":"/w"}`
		nested = `{"configuration":{"commands":false,"working_directory":"/w"},"expected_device_id":"d","expected_generation":1}`
	)
	assert.Equal(t, flat, string(AppendJSON(nil, eip03, open)))
	assert.Equal(t, nested, string(AppendJSON(nil, eip04, open)))
	_, err := decodeParams(t, eip03, "session.open", nested)
	require.ErrorContains(t, err, `has no field "configuration" in EIP 0.3`)
	_, err = decodeParams(t, eip04, "session.open", flat)
	require.ErrorContains(t, err, `has no field "protocol_version" in EIP 0.4`)

	device := &eipv1.DeviceDescriptor{SystemInfo: new(eipv1.SystemInfo)}
	for d, want := range map[Dialect][2]bool{early01: {false, false}, late01: {true, false}, eip02: {true, true}} {
		text := string(AppendJSON(nil, d, device))
		assert.Equal(t, want, [2]bool{strings.Contains(text, `"boundary"`), strings.Contains(text, `"system_info"`)}, d)
	}
}

func TestInvalidParamsNameTheFieldAndNoValue(t *testing.T) {
	_, err := decodeParams(t, eip03, "shell.exec", `{`+someContext+
		`,"request":{"command":{"kind":"argv","executable_spec":{"kind":"name","name":"x"},"arguments":["hunter2",["hunter2"]]}}}`)
	assert.Equal(t, eipv1.ErrorType_INVALID_PARAMS, TypeOf(err))
	assert.Equal(t, "request.command.arguments.1", AsError(err).GetData().GetField())
	assert.Equal(t, "params.request.command.arguments.1 must be a string", AsError(err).GetMessage())
}

func TestValidateParamsMatchesDecoding(t *testing.T) {
	call := &eipv1.CallContext{OperationId: "a"}
	for field, params := range map[string]proto.Message{
		"context":              new(eipv1.ProcessKillParams),
		"context.operation_id": &eipv1.ProcessKillParams{Context: new(eipv1.CallContext)},
		"condition":            &eipv1.ProcessWaitParams{Context: call, Handle: "h"},
		"signal":               &eipv1.ProcessSignalParams{Context: call, Handle: "h", Signal: 99},
		"request.command.kind": &eipv1.ShellExecParams{Context: call, Request: &eipv1.CommandRequest{Command: new(eipv1.Command)}},
		"path":                 &eipv1.DirectoryListParams{ExpectedDeviceId: "d", ExpectedGeneration: 1, Limit: 1, Path: "/.."},
		"required_methods": &eipv1.SessionOpenParams{
			ExpectedDeviceId: "d", ExpectedGeneration: 1, Configuration: new(eipv1.SessionConfiguration), RequiredMethods: make([]string, maxItems+1),
		},
	} {
		err := ValidateParams(Newest, params)
		assert.Equal(t, eipv1.ErrorType_INVALID_PARAMS, TypeOf(err), field)
		assert.Equal(t, field, AsError(err).GetData().GetField())
	}
}

func TestRequestDigest(t *testing.T) {
	digest := func(d Dialect, text string) string {
		params, err := decodeParams(t, d, "shell.exec", text)
		require.NoError(t, err)
		return RequestDigest(d, MethodOf(params), params)
	}
	const request = `"request":{"command":{"kind":"shell","profile_id":"p","script":"<é>"}}`
	want := fmt.Sprintf("%x", sha256.Sum256([]byte("0.3\x00shell.exec\x00{\"context\":{},"+request+"}")))

	assert.Equal(t, want, digest(eip03, `{`+someContext+`,`+request+`}`))
	assert.Equal(t, want, digest(eip03, `{"request": {"limits":{}, "environment":{"set":{},"unset":[]}, "cwd":null, "keep_stdin_open":false,
		"command":{"script":"\u003c\u00e9>","login":false,"profile_id":"p","kind":"shell"}}, "context":{"operation_id":"b","timeout_ms":5}}`))
	assert.NotEqual(t, want, digest(eip02, `{`+someContext+`,`+request+`}`))
	assert.NotEqual(t, want, digest(eip03, `{`+someContext+`,`+strings.Replace(request, "é", "e", 1)+`}`))
}

func TestBoundaryEncodesToItsPolicyDigest(t *testing.T) {
	text := AppendJSON(nil, eip03, &eipv1.Boundary{
		Identity: &eipv1.ExecutionIdentity{Uid: 1000, Gid: 1000},
		Sandbox:  &eipv1.Sandbox{Mode: &eipv1.Sandbox_Disabled{Disabled: new(eipv1.DisabledSandbox)}},
		Egress:   eipv1.EgressMode_INHERIT,
		Backend:  eipv1.Backend_NATIVE,
	})
	assert.Equal(t, "4ff6718c0a09da6ba1781b7481da5a24654cc1973a5c179630c073aa7e6b8662", fmt.Sprintf("%x", sha256.Sum256(text)))
}
