package wsl

import (
	"bufio"
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

// encodings returns text in each way that wsl.exe may write it.
func encodings(t testing.TB, text string) [][]byte {
	all := [][]byte{[]byte(text)}
	for _, mark := range []unicode.BOMPolicy{unicode.IgnoreBOM, unicode.UseBOM} {
		encoded, err := unicode.UTF16(unicode.LittleEndian, mark).NewEncoder().Bytes([]byte(text))
		require.NoError(t, err)
		all = append(all, encoded)
	}
	return all
}

const (
	sampleList    = "  名前            状態           バージョン\r\n  Debian    Stopped         1\r\n* Ubuntu-24.04    Running         2\r\n"
	sampleFailure = "指定された名前のディストリビューションはありません。\r\nエラー コード: Wsl/Service/WSL_E_DISTRO_NOT_FOUND\r\n"
)

func TestAnswersAreReadInAnyEncodingAndLanguage(t *testing.T) {
	for _, output := range encodings(t, sampleList) {
		listed, err := parseList(output)
		require.NoError(t, err)
		require.Equal(t, []distribution{{"Debian", "1", false}, {"Ubuntu-24.04", "2", true}}, listed)
	}
	for _, output := range encodings(t, sampleFailure) {
		err := parseFailure(-1, output, nil)
		require.Equal(t, codeNotFound, err.code)
		require.ErrorContains(t, err, "ありません。\nエラー")
	}
	require.Empty(t, parseFailure(1, nil, []byte(sampleFailure)).code, "a program of Linux has said that")
}

func TestALineNeverHasWhatWSLWouldMisread(t *testing.T) {
	line, err := invocation{distribution: "Debian", directory: `C:\my files\`, argv: []string{"sh", "-lc", `echo "$0"`}}.line()
	require.NoError(t, err)
	require.Equal(t, `-d Debian --cd "C:\my files\" --exec sh -lc "echo \"$0\""`, line)
	for _, i := range []invocation{
		{distribution: "a --shutdown"}, {distribution: `"a"`}, {},
		{distribution: "a", directory: "/missing"}, {distribution: "a", directory: "~"}, {distribution: "a", directory: `C:x`},
		{distribution: "a", directory: `C:\" --shutdown "`}, {distribution: "a", argv: []string{strings.Repeat("x", 1<<15)}},
	} {
		_, err := i.line()
		require.Error(t, err, "%.80v", i)
	}
}

func TestEveryMountOfWindowsIsHidden(t *testing.T) {
	const table = "1 0 8:32 / / rw - ext4 /dev/sdc rw\n" +
		`2 1 0:50 / /opt/my\040files rw - 9p D:\134 rw,aname=drvfs` + "\n3 1 0:51 / /usr/local/c rw - virtiofs drvfsC0 rw\n"
	require.Equal(t, []string{"/mnt", "/run/WSL", "/usr/lib/wsl", "/opt/my files", "/usr/local/c"}, windowsPaths(table))
}

func FuzzAnswers(f *testing.F) {
	for _, text := range []string{sampleList, sampleFailure, "/mnt/c/work\n", "Welcome" + greeting} {
		for _, output := range encodings(f, text) {
			f.Add(output)
		}
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		require.True(t, utf8.ValidString(parseFailure(1, output, output).Error()))
		listed, _ := parseList(output)
		for _, d := range listed {
			_, err := invocation{distribution: d.name}.line()
			require.NoError(t, err)
		}
		if reached, err := parseDirectory(output, `C:\work`); err == nil {
			require.Regexp(t, `(?is)^(/.*)?/work/*$`, reached)
		}
		if preamble, hasGreeted := readGreeting(bufio.NewReader(bytes.NewReader(output))); hasGreeted {
			require.True(t, bytes.HasPrefix(output, append(preamble, greeting...)))
		}
	})
}
