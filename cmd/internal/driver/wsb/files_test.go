//go:build linux

package wsb

import (
	"bufio"
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"unicode"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/wincmd"
	"a13n-sandbox/cmd/internal/wincmd/wincmdtest"
)

// A parsed has every element of a configuration, by its path.
type parsed map[string]string

func parseXML(t require.TestingT, text string) parsed {
	type element struct {
		XMLName  xml.Name
		Text     string    `xml:",chardata"`
		Children []element `xml:",any"`
	}
	var top element
	require.NoError(t, xml.Unmarshal([]byte(text), &top))
	found := parsed{}
	var add func(string, element)
	add = func(above string, e element) {
		path := above + "/" + e.XMLName.Local
		if require.NotContains(t, found, path); e.Children == nil {
			found[path] = e.Text
		}
		for _, child := range e.Children {
			add(path, child)
		}
	}
	add("", top)
	return found
}

// onlyBundle is a Sandbox that has that folder, read-only, and nothing else of the machine's.
func onlyBundle(bundle string) parsed {
	const top, folder = "/Configuration/", "/Configuration/MappedFolders/MappedFolder/"
	return parsed{
		top + "Networking": "Disable", top + "ClipboardRedirection": "Disable", top + "AudioInput": "Disable", top + "VideoInput": "Disable",
		top + "PrinterRedirection": "Disable", top + "vGPU": "Disable", top + "ProtectedClient": "Enable",
		folder + "HostFolder": bundle, folder + "SandboxFolder": `C:\WDAShare`, folder + "ReadOnly": "true",
	}
}

func TestAnyPathStaysTextInTheXML(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		bundle := `C:\` + wincmdtest.Text().Draw(t, "name")
		text, err := configuration(bundle)
		if strings.ContainsFunc(bundle, unicode.IsControl) || strings.ContainsAny(bundle, "%\ufffe\uffff") {
			require.ErrorContains(t, err, "set TMP")
			return
		}
		require.NoError(t, err)
		require.Equal(t, onlyBundle(bundle), parseXML(t, text))
	})
}

func TestTheScriptIsTheSameWhateverTheText(t *testing.T) {
	literal := regexp.MustCompile(`\(Text '([A-Za-z0-9+/=]*)'\)`)
	plain, err := script(&sandbox.Once{Argv: []string{"a"}, Variables: map[string]string{"a": "a"}})
	require.NoError(t, err)
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(wincmdtest.Text(), 3, 6).Draw(t, "words")
		text, err := script(&sandbox.Once{Argv: append([]string{"a.exe"}, words[3:]...), Workdir: words[0], Variables: map[string]string{words[1]: words[2]}})
		require.NoError(t, err)
		require.Equal(t, literal.ReplaceAllString(plain, ""), literal.ReplaceAllString(text, ""))
		var given []string
		for _, match := range literal.FindAllStringSubmatch(text, -1) {
			decoded, err := base64.StdEncoding.DecodeString(match[1])
			require.NoError(t, err)
			given = append(given, string(decoded))
		}
		require.Equal(t, []string{words[0], "a.exe", wincmd.Join(words[3:]...), words[1], words[2]}, given)
	})
}

// On Linux too, .NET splits a command line by the rules of Windows, so PowerShell judges both the script and the line.
func TestAnyCommandSurvivesPowerShell(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_PWSH") == "" {
		t.Skip("the suite drivers names a PowerShell in SANDBOX_TEST_PWSH")
	}
	shell := exec.Command(os.Getenv("SANDBOX_TEST_PWSH"), "-NoProfile", "-NonInteractive", "-Command",
		`while ($file = [Console]::In.ReadLine()) { & $file; [Console]::Out.WriteLine($LASTEXITCODE) }`)
	shell.Env, shell.Stderr = append(shell.Environ(), "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off", "HOME="+t.TempDir()), os.Stderr
	files, err := shell.StdinPipe()
	require.NoError(t, err)
	stdout, err := shell.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())
	defer func() { _, _ = files.Close(), shell.Wait() }()
	top, codes, runs := t.TempDir(), bufio.NewReader(stdout), 0
	run := func(t require.TestingT, once *sandbox.Once) (bundle, code string) {
		runs++
		bundle = filepath.Join(top, fmt.Sprint(runs))
		text, err := script(once)
		require.NoError(t, err)
		require.NoError(t, os.MkdirAll(filepath.Join(bundle, payloadName, "it's $a"), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(bundle, scriptName), []byte(text), 0o600))
		fmt.Fprintln(files, filepath.Join(bundle, scriptName))
		code, err = codes.ReadString('\n')
		require.NoError(t, err)
		return bundle, strings.TrimSpace(code)
	}

	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(wincmdtest.Text(), 1, 6).Draw(t, "words")
		argv := append([]string{"sh", "-c", `printf '%s\0' "$WORD" "$@" >seen; exit 7`, "sh"}, words[1:]...)
		bundle, code := run(t, &sandbox.Once{Argv: argv, Workdir: "it's $a", Variables: map[string]string{"WORD": words[0]}})
		require.Equal(t, "7", code)
		seen, err := os.ReadFile(filepath.Join(bundle, payloadName, "it's $a", "seen"))
		require.NoError(t, err)
		require.Equal(t, strings.Join(words, "\x00")+"\x00", string(seen))
	})
	for want, once := range map[string]*sandbox.Once{
		"127": {Argv: []string{"no-such-program"}}, "126": {Argv: []string{"/etc/passwd"}}, "125": {Argv: []string{"true"}, Workdir: "missing"},
	} {
		_, code := run(t, once)
		require.Equal(t, want, code)
	}
}

func TestWhatWouldNotStayTextIsRefused(t *testing.T) {
	for cause, argv := range map[string][]string{
		"code to cmd.exe":      {"setup.BAT. ", "a&calc"},
		`"%PATH%" would be`:    {"setup.cmd", "%PATH%"},
		"no name for a":        {`a" "b`},
		"not Unicode":          {"a.exe", "\xff"},
		"NUL":                  {"a.exe", "\x00"},
		"fewer than 32,767 ch": {"a.exe", strings.Repeat(`"`, 1<<14)},
	} {
		_, err := script(&sandbox.Once{Argv: argv})
		require.ErrorContains(t, err, cause)
	}
	_, err := script(&sandbox.Once{Argv: []string{"setup.cmd", "/quiet", `C:\my files`}})
	require.NoError(t, err)
}

func FuzzAnswers(f *testing.F) {
	for _, seed := range []string{`{"WindowsSandboxEnvironments": [{"Id": "A"}]}`, `{"ExitCode": 3221225477}`, "\xff\xfe{\x00}\x00", "null"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, output []byte) {
		_, listErr := parseList(output)
		_, exitErr := parseExit(output)
		if !strings.Contains(string(output), `"`) {
			require.Error(t, listErr, "an answer with no list is not an empty one")
			require.Error(t, exitErr, "and one with no exit code is not a success")
		}
	})
}
