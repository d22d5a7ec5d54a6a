package config

import (
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// requireSame requires that two launches both fail, or have the same settings.
func requireSame(t *testing.T, first, second launch) {
	t.Helper()
	want, wantErr := first.try(t)
	got, err := second.try(t)
	require.Equal(t, wantErr == nil, err == nil, "%v, but %v", wantErr, err)
	if err == nil && second.file != "" { // which is hidden from Sessions
		got.Daemon.Sessions.Private = got.Daemon.Sessions.Private[1:]
	}
	require.Equal(t, want, got)
}

func FuzzADocumentMeansTheSameHoweverItIsSaved(f *testing.F) {
	f.Add(`{"name":"é\"😀\u00e9","execution":{"uid":1,"gid":2,"allow_sudo":false},"limits":{"max_sessions":3},"monitoring":{}}`)
	f.Add(`{"confinement":{"limits":{"memory_bytes":1073741824}},"permissions":{"deny":["file.*"]},"egress":null}`)
	f.Add(`{"sandbox":{"mode":"restricted","grants":[{"path":"/usr","access":"read_only"}]}}`)
	f.Fuzz(func(t *testing.T, document string) {
		if _, err := inline(document).try(t); err != nil || !json.Valid([]byte(document)) {
			return
		}
		var value any
		decoder := json.NewDecoder(strings.NewReader(document))
		decoder.UseNumber()
		require.NoError(t, decoder.Decode(&value))
		sorted, err := json.MarshalIndent(value, "", "\t")
		require.NoError(t, err)
		windows := "\uFEFF" + strings.ReplaceAll(string(sorted), "\n", "\r\n")
		wide, err := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(windows)))
		require.NoError(t, err)
		requireSame(t, inline(document), inline(windows))
		requireSame(t, inline(document), launch{file: string(wide)})
	})
}

func FuzzAFlagMeansWhatItsVariableDoes(f *testing.F) {
	settings := [][2]string{
		{"name", "NAME"}, {"device-id", "DEVICE_ID"}, {"log-level", "LOG_LEVEL"}, {"state-dir", "STATE_DIR"},
		{"allow-sudo", "ALLOW_SUDO"}, {"egress-mode", "EGRESS_MODE"}, {"permissions", "PERMISSIONS"},
	}
	for i, value := range []string{"a=b --c", "box-1", "WARN", "/var/../state", "0", "deny", "read-only"} {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, index uint8, value string) {
		names := settings[int(index)%len(settings)]
		flag := args("--" + names[0] + "=" + value)
		// A variable loses the CR that a file of them leaves, when it was saved on Windows.
		requireSame(t, flag, env(names[1]+"="+value+"\r"))
		if config, err := flag.try(t); err == nil {
			require.True(t, utf8.ValidString(config.Daemon.Name+config.Daemon.DeviceID), "these go into JSON")
		}
	})
}
