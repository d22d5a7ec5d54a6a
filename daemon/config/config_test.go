package config

import (
	"cmp"
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap/zapcore"

	"a13n-sandbox/daemon"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session"
)

// A launch is one start of the daemon. Variables are written without their prefix.
type launch struct {
	command    Command
	file, json string
	env, args  []string
}

func env(variables ...string) launch { return launch{env: variables} }
func args(words ...string) launch    { return launch{args: words} }
func inline(json string) launch      { return launch{json: json} }

func (l launch) try(t *testing.T) (*Config, error) {
	t.Helper()
	environ := []string{"HOME=/home/ada", "A13N_ENVD_CONFIG_JSON=" + l.json}
	for _, variable := range l.env {
		environ = append(environ, variablePrefix+variable)
	}
	if l.file != "" {
		path := filepath.Join(t.TempDir(), "envd.json")
		require.NoError(t, os.WriteFile(path, []byte(l.file), 0o600))
		l.args = append([]string{"--config", path}, l.args...)
	}
	return Load(cmp.Or(l.command, Serve), l.args, environ)
}

func (l launch) load(t *testing.T) daemon.Options {
	t.Helper()
	config, err := l.try(t)
	require.NoError(t, err)
	return config.Daemon
}

func realDirectory(t *testing.T) string {
	t.Helper()
	directory, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return directory
}

func TestDefaults(t *testing.T) {
	directory := realDirectory(t)
	t.Chdir(directory)
	config, err := launch{}.try(t)
	require.NoError(t, err)
	assert.Equal(t, &Config{LogLevel: zapcore.InfoLevel, Transport: Stdio, Daemon: daemon.Options{
		StateDirectory:          "/home/ada/.a13n-envd",
		DefaultWorkingDirectory: directory,
		DirectoryDiscovery:      true,
		DisconnectGrace:         30 * time.Second,
		Approvals:               daemon.Approvals{Patience: 5 * time.Minute},
		Sessions: session.Options{
			Execution: session.Execution{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid()), AllowSudo: true},
			Limits:    session.DefaultLimits(),
			Private:   []string{"/home/ada/.a13n-envd"},
		},
	}}, config)
}

func TestVariablesReachTheirOptions(t *testing.T) {
	config, err := env("DEVICE_ID=box-1", "NAME=Büro", "DESCRIPTION=a=b", "DEFAULT_WORKING_DIRECTORY=/not/yet/", "STATE_DIR=/s",
		"RUNTIME_DIR=/r", "DIRECTORY_DISCOVERY=0", "FULL_CONTROL=TRUE", "EXECUTION_UID=0", "EXECUTION_GID=4294967294",
		"ALLOW_SUDO=False", "IDLE_TIMEOUT_MS=9000", "DISCONNECT_GRACE_MS=8000", "MAX_LIFETIME_MS=7000",
		"EIP_0_1_SHAPE=late", "LOG_LEVEL=DEBUG", "TRANSPORT=stdio").try(t)
	require.NoError(t, err)
	assert.Equal(t, &Config{LogLevel: zapcore.DebugLevel, Transport: Stdio, Daemon: daemon.Options{
		DeviceID: "box-1", Name: "Büro", Description: "a=b",
		DefaultWorkingDirectory: "/not/yet", StateDirectory: "/s", RuntimeDirectory: "/r",
		IdleTimeout: 9 * time.Second, DisconnectGrace: 8 * time.Second, MaxLifetime: 7 * time.Second,
		Approvals: daemon.Approvals{Patience: 5 * time.Minute},
		Shape01:   eipv1.Version_EIP_0_1,
		Sessions: session.Options{
			Execution: session.Execution{GID: 4294967294},
			Commands:  session.Commands{FullControl: true},
			Limits:    session.DefaultLimits(),
			Private:   []string{"/s", "/r"},
		},
	}}, config)
}

func TestStrongerSourcesWin(t *testing.T) {
	l := launch{file: `{"name":"file","execution":{"uid":5,"allow_sudo":false}}`, json: `{"execution":{"gid":6}}`}
	assert.Equal(t, "file", l.load(t).Name)
	assert.Equal(t, session.Execution{UID: 5, GID: 6}, l.load(t).Sessions.Execution, "objects merge by key")
	l.json = `{"name":"inline","execution":null}`
	assert.Equal(t, "inline", l.load(t).Name)
	assert.Equal(t, launch{}.load(t).Sessions.Execution, l.load(t).Sessions.Execution, "null restores defaults")
	l.env = []string{"NAME=variable"}
	assert.Equal(t, "variable", l.load(t).Name)
	l.args = []string{"--name", "flag"}
	assert.Equal(t, "flag", l.load(t).Name)
	l.args = []string{"--name=--a=b"}
	assert.Equal(t, "--a=b", l.load(t).Name)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const plain = "{\n\t\"name\": \"TRUE \\\"Ü\\\" 😀\",\n\t\"full_control\": true\n}\n"
	wide := func(order binary.AppendByteOrder) string {
		var encoded []byte
		for _, unit := range utf16.Encode([]rune("\uFEFF" + plain)) {
			encoded = order.AppendUint16(encoded, unit)
		}
		return string(encoded)
	}
	for name, file := range map[string]string{
		"plain":       plain,
		"BOM":         "\uFEFF" + plain,
		"CRLF":        strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16LE":    wide(binary.LittleEndian),
		"UTF-16BE":    wide(binary.BigEndian),
		"True":        strings.ReplaceAll(plain, "true", "True"),
		"quoted TRUE": strings.ReplaceAll(plain, "true", `"TRUE"`),
	} {
		o := launch{file: file}.load(t)
		assert.Equal(t, `TRUE "Ü" 😀`, o.Name, name)
		assert.True(t, o.Sessions.Commands.FullControl, name)
	}
	assert.Equal(t, "/s", env("STATE_DIR=/s\r").load(t).StateDirectory)
}

func TestWhatAsksForNothingChangesNothing(t *testing.T) {
	for name, l := range map[string]launch{
		"a Host's file": {file: `{"execution":{"uid":null,"gid":null,"allow_sudo":true},"sandbox":{"mode":"disabled"},
			"egress":{"mode":"inherit"},"default_working_directory":null,"directory_discovery":true,"full_control":false,
			"computer_use":false,"computer_use_permission_timeout_ms":120000,"monitoring":null,"limits":{},
			"trusted_executable_roots":[],"shell_profiles":[]}`},
		"both egress eras":   inline(`{"egress":{"enabled":false,"mode":"inherit"}}`),
		"flag over mode":     {json: `{"egress":{"mode":"deny"}}`, args: []string{"--egress-enabled", "false"}},
		"variable over flag": {json: `{"egress":{"enabled":true}}`, env: []string{"EGRESS_MODE=inherit"}},
		"newest era":         env("HEALTH_ENABLED=false", "HEALTH_BIND=[::1]:80", "VM_STARTUP_TIMEOUT_MS=5"),
		"emptied paths":      env("RUNTIME_DIR=", "STATE_DIR="),
		"other programs'":    env("EXECUTABLE=/bin/x", "SERVICE_BOOTSTRAP_TOKEN=t"),
		"a Service": env("SERVICE_HOST=10.0.0.1", "SERVICE_PORT=80", "SERVICE_PORT_EIP=80", "PORT=tcp://10.0.0.1:80",
			"PORT_80_TCP=tcp://10.0.0.1:80", "PORT_80_TCP_PROTO=tcp", "PORT_80_TCP_PORT=80", "PORT_80_TCP_ADDR=10.0.0.1"),
		"a longer Service": env("HTTP_SERVICE_HOST=10.0.0.1", "HTTP_SERVICE_PORT=80", "HTTP_SERVICE_PORT_EIP=80",
			"HTTP_PORT=tcp://10.0.0.1:80", "A_B_PORT_53_UDP=udp://10.0.0.1:53", "A_B_PORT_53_UDP_PORT=53"),
	} {
		got := l.load(t)
		if l.file != "" {
			assert.Equal(t, "envd.json", filepath.Base(got.Sessions.Private[0]))
			got.Sessions.Private = got.Sessions.Private[1:]
		}
		assert.Equal(t, launch{}.load(t), got, name)
	}
}

func TestMistakesNameSettingSourceAndRemedy(t *testing.T) {
	const secret = "hunter2"
	for _, c := range []struct {
		launch launch
		want   string
	}{
		{launch{file: `{"limits":{"max_session":1}}`}, "envd.json; the nearest is limits.max_sessions"},
		{inline(`{"max_processes":1}`), `unknown key "max_processes" in A13N_ENVD_CONFIG_JSON; the nearest is limits.max_processes`},
		{inline(`{"fullControl":"hunter2"}`), "the nearest is full_control"},
		{inline(`{"limit":{}}`), "the nearest is limits."},
		{inline(`{"transport":"stdio"}`), "the nearest setting is the variable A13N_ENVD_TRANSPORT"},
		{inline(`{"":1}`), `unknown key ""`},
		{inline(`{"execution.uid":1}`), "a dot stands for nesting"},
		{inline(`{"egress":"hunter2"}`), "egress in A13N_ENVD_CONFIG_JSON: must be an object"},
		{inline(`{"name":7}`), "name in A13N_ENVD_CONFIG_JSON: must be a string"},
		{inline("{\n\"name\": hunter2}"), "A13N_ENVD_CONFIG_JSON: line 2, column 9: invalid JSON"},
		{inline(`{"name":"a","name":"hunter2"}`), `key "name" is given twice`},
		{inline(`{"name":"hunter2`), "the JSON ends"},
		{inline(`{} hunter2`), "line 1, column 4: more follows"},
		{inline(`"hunter2"`), "must hold a JSON object"},
		{inline(strings.Repeat("[", 20000)), "invalid JSON"},
		{launch{file: "\n"}, "envd.json: is empty"},
		{launch{file: strings.Repeat(" ", maxFileBytes+1)}, "is larger than"},
		{launch{json: `{"full_control":"hunter2"}`, env: []string{"FULL_CONTROL=1"}}, "full_control in A13N_ENVD_CONFIG_JSON: must be true or false"},

		{env("ALOW_SUDO=hunter2"), `unknown variable "A13N_ENVD_ALOW_SUDO"; the nearest is A13N_ENVD_ALLOW_SUDO`},
		{env("UID=1"), "the nearest is A13N_ENVD_EXECUTION_UID"},
		{env("MAX_SESSIONS=1"), "the nearest setting is the JSON key limits.max_sessions"},
		{env("HTTP_PORT=80"), "unknown variable"},
		{env("ALLOW_SUDO="), "variable A13N_ENVD_ALLOW_SUDO: must be true or false"},
		{env("LOG_LEVEL=warning"), "must be one of debug, info, warn, error; the nearest is warn"},
		{env("EGRESS_MODE=hunter2"), "variable A13N_ENVD_EGRESS_MODE: must be one of"},
		{env("STATE_DIR=~/hunter2"), "must be an absolute path"},
		{env("DEVICE_ID= hunter2"), "no space at either end"},
		{env("NAME=hunter2\x1b[0m"), "no control character"},
		{env("NAME=" + strings.Repeat("é", 257)), "at most 256 characters"},
		{env("IDLE_TIMEOUT_MS=0"), "from 1 to"},
		{env("IDLE_TIMEOUT_MS=9223372036855"), "from 1 to 3153600000000"},
		{env("EXECUTION_UID=4294967295", "EXECUTION_GID=1"), "from 0 to 4294967294"},
		{env("EXECUTION_UID=1"), "variable A13N_ENVD_EXECUTION_UID: the two IDs go together, so also set --execution-gid"},
		{env("EXECUTION_GID=1"), "also set --execution-uid"},
		{env("IDLE_TIMEOUT_MS=5", "DISCONNECT_GRACE_MS=5"), "GRACE_MS must be less than variable A13N_ENVD_IDLE_TIMEOUT_MS"},
		{env("REVERSE_WS_URL=wss://host/hunter2"), "belongs to the reverse_websocket transport, but A13N_ENVD_TRANSPORT is stdio"},

		{args("--devise-id=hunter2"), `unknown flag "--devise-id"; the nearest is --device-id`},
		{args("-config", "x"), "the nearest is --config"},
		{args("--name", "a", "hunter2"), "argument 3 is neither"},
		{args("--name", "a", "--name=b"), "flag --name is given twice"},
		{args("--allow-sudo", "--name", "a"), "flag --allow-sudo needs a value: true|false"},
		{args("--name"), "needs a value"},
		{args("--config", "/no/such.json"), "flag --config: open /no/such.json: no such file"},
		{args("--config", `{"name":"hunter2"}`), "takes a file's path"},

		{env("EGRESS_ENABLED=false", "EGRESS_MODE=deny"), "variable A13N_ENVD_EGRESS_ENABLED contradicts variable A13N_ENVD_EGRESS_MODE"},
		{args("--egress-enabled=1", "--egress-mode=inherit"), "flag --egress-enabled contradicts flag --egress-mode"},
		{env("COMPUTER_USE=1"), "does not offer computer use"},
		{inline(`{"sandbox":{"full_disk_read":true}}`), "does not offer"},
		{inline(`{"sandbox":{"grants":[{"path":"/a","access":"read_only"}]}}`), "would restrict nothing"},
	} {
		_, err := c.launch.try(t)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), secret)
	}
}

func TestStateDirectoryDefault(t *testing.T) {
	for runtime, want := range map[string]string{
		"/run/envd/": "/run/envd.state", "/run/a.b/envd.d": "/run/a.b/envd.state", "/run/.envd": "/run/.envd.state",
	} {
		assert.Equal(t, want, env("RUNTIME_DIR="+runtime).load(t).StateDirectory)
	}
	_, err := Load(Serve, nil, nil)
	require.ErrorContains(t, err, "set HOME, A13N_ENVD_STATE_DIR or A13N_ENVD_DEVICE_ID")
	_, err = Load(Serve, []string{"--device-id", "box"}, nil)
	require.NoError(t, err)
}

func TestWorkingDirectoryIsResolved(t *testing.T) {
	target, link := realDirectory(t), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.Symlink(target, link))
	assert.Equal(t, target, args("--default-working-directory", link).load(t).DefaultWorkingDirectory)
}

func TestCommandPolicy(t *testing.T) {
	const profile = `{"profile_id":"sh","display_name":"Shell","native_executable":"/bin/sh","executable_search_roots":["/bin"],
		"max_script_bytes":9,"fixed_arguments":["-c"],"safe_base_environment":{"LANG":"C"},"allow_login_mode":true}`
	assert.Equal(t, session.Commands{
		TrustedRoots: []string{"/usr", "/bin"},
		Shells: []session.Shell{{
			ID: "sh", DisplayName: "Shell", Executable: "/bin/sh", SearchRoots: []string{"/bin"}, MaxScriptBytes: 9,
			Arguments: []string{"-c"}, Environment: map[string]string{"LANG": "C"}, AllowLogin: true,
		}},
	}, launch{
		file: `{"trusted_executable_roots":["/replaced"]}`,
		json: `{"trusted_executable_roots":["/usr","/bin","/usr/"],"shell_profiles":[` + profile + `]}`,
	}.load(t).Sessions.Commands)

	edited := func(from, to string) string {
		return `{"shell_profiles":[` + strings.Replace(profile, from, to, 1) + `]}`
	}
	for json, want := range map[string]string{
		`{"full_control":true,"trusted_executable_roots":["/bin"]}`: "offers every program, and trusted_executable_roots in",
		`{"full_control":true,"shell_profiles":[` + profile + `]}`:  "offers every program, and shell_profiles in",
		`{"shell_profiles":[` + profile + `,` + profile + `]}`:      "item 2: profile_id: item 1 has the same",

		`{"trusted_executable_roots":"/bin"}`:        "must be an array",
		`{"trusted_executable_roots":["/bin",null]}`: "item 2: must be a string",
		`{"trusted_executable_roots":["/a:/b"]}`:     "has a colon",
		`{"trusted_executable_roots":["/no/such"]}`:  "no such file",
		`{"trusted_executable_roots":["/bin/sh"]}`:   "is not a directory",
		edited(`"max_script_bytes":9,`, ""):          "item 1: max_script_bytes is required",
		edited("fixed_arguments", "arguments"):       "the nearest is fixed_arguments",
		edited(`"sh"`, `"s h"`):                      "profile_id: must have",
		edited("/bin/sh", "/bin"):                    "is not an executable file",
		edited(`["/bin"]`, "[]"):                     "must name a directory",
		edited("LANG", "eip_x"):                      "reserved",
		edited("LANG", "A=X"):                        "nor contain =",
		edited("-c", `\u0000`):                       "must have no NUL",
	} {
		_, err := inline(json).try(t)
		require.ErrorContains(t, err, want)
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"limits":{"max_spool_bytes":3},"egress":null,"shell_profiles":[{}]}`)
	f.Add("\xff\xfe{\x00}")
	f.Fuzz(func(t *testing.T, json string) {
		config, err := inline(json).try(t)
		require.NotEqual(t, config == nil, err == nil)
	})
}

func BenchmarkLoad(b *testing.B) {
	environ := []string{"A13N_ENVD_EXECUTION_UID=1000", "A13N_ENVD_EXECUTION_GID=1000", "A13N_ENVD_RUNTIME_DIR=/run/envd"}
	for b.Loop() {
		_, err := Load(Serve, nil, environ)
		require.NoError(b, err)
	}
}
