package wsb

import (
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/wincmd"
)

// The bundle, and where a Sandbox has it.
const (
	payloadName = "payload"
	scriptName  = "run.ps1"

	sharePath   = `C:\WDAShare`
	payloadPath = sharePath + `\` + payloadName
)

// What a Sandbox is told to run. Neither has any text of the user's.
const (
	probeCommand  = "cmd.exe /c exit 0"
	scriptCommand = "powershell.exe -NoProfile -NonInteractive -ExecutionPolicy Bypass -File " + sharePath + `\` + scriptName
)

// configuration returns the XML of a Sandbox that has only bundle, which is a path of Windows, on one line.
func configuration(bundle string) (string, error) {
	// Windows Sandbox expands %NAME% there, and XML holds no control character.
	isLost := func(r rune) bool { return r == '%' || unicode.IsControl(r) || r == '\ufffe' || r == '\uffff' }
	if wincmd.CheckText(bundle) != nil || strings.ContainsFunc(bundle, isLost) {
		return "", fmt.Errorf("a Sandbox cannot be given the folder %q: set TMP to one with no %% or control character in its path", bundle)
	}
	var text strings.Builder
	text.WriteString("<Configuration>")
	for _, name := range []string{"Networking", "ClipboardRedirection", "AudioInput", "VideoInput", "PrinterRedirection", "vGPU"} {
		fmt.Fprintf(&text, "<%s>Disable</%[1]s>", name)
	}
	text.WriteString("<ProtectedClient>Enable</ProtectedClient><MappedFolders><MappedFolder><HostFolder>")
	_ = xml.EscapeText(&text, []byte(bundle)) // a Builder cannot fail
	text.WriteString("</HostFolder><SandboxFolder>" + sharePath + "</SandboxFolder><ReadOnly>true</ReadOnly></MappedFolder></MappedFolders></Configuration>")
	return text.String(), nil
}

// scriptFormat starts a program with no shell between, and ends with its exit code, or as `do` does if it cannot.
const scriptFormat = `$ErrorActionPreference = 'Stop'
function Text($base64) { [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($base64)) }
try {
  [Environment]::CurrentDirectory = [IO.Path]::Combine($PSScriptRoot, '` + payloadName + `', %s)
  $start = [Diagnostics.ProcessStartInfo]::new(%s, %s)
  $start.UseShellExecute = $false
%s  $process = [Diagnostics.Process]::Start($start)
} catch [ComponentModel.Win32Exception] {
  if ($_.Exception.NativeErrorCode -in 2, 3) { exit 127 } else { exit 126 }
} catch {
  exit 125
}
$process.WaitForExit()
exit $process.ExitCode
`

// script returns the PowerShell that runs a command. The user's text is in base64, so the
// file is ASCII in any code page, and no rule of PowerShell's about quotes applies to it.
func script(once *sandbox.Once) (string, error) {
	if err := checkCommand(once); err != nil {
		return "", err
	}
	text := func(s string) string { return "(Text '" + base64.StdEncoding.EncodeToString([]byte(s)) + "')" }
	var variables strings.Builder
	for _, name := range once.VariableNames() {
		fmt.Fprintf(&variables, "  $start.Environment[%s] = %s\n", text(name), text(once.Variables[name]))
	}
	return fmt.Sprintf(scriptFormat, text(once.Workdir), text(once.Argv[0]), text(wincmd.Join(once.Argv[1:]...)), &variables), nil
}

func checkCommand(once *sandbox.Once) error {
	if err := wincmd.CheckText(wincmd.Join(once.Argv...)); err != nil {
		return fmt.Errorf("the command cannot be passed on: %w", err)
	} else if err := wincmd.CheckText(once.Workdir); err != nil {
		return fmt.Errorf("the directory cannot be passed on: %w", err)
	}
	for name, value := range once.Variables {
		if err := wincmd.CheckText(name + "=" + value); err != nil {
			return fmt.Errorf("the variable %.100q cannot be passed on: %w", name, err)
		}
	}
	program := once.Argv[0]
	if program == "" || strings.Contains(program, `"`) {
		return fmt.Errorf("%q is no name for a program of Windows", program)
	}
	// Windows gives the line of a batch file to cmd.exe, for which no quoting is safe. It ignores a name's final dots and spaces.
	extension := strings.ToLower(path.Ext(strings.TrimRight(program, ". ")))
	isCode := func(word string) bool { return strings.ContainsAny(word, "\"%!^&|<>()\r\n") }
	if i := slices.IndexFunc(once.Argv, isCode); i >= 0 && (extension == ".bat" || extension == ".cmd") {
		return fmt.Errorf("%.100q would be code to cmd.exe, which runs a batch file: pass it in a variable or a file", once.Argv[i])
	}
	return nil
}
