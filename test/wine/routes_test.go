//go:build linux

package wine

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

var hardArguments = []string{"", "a b", `"`, `\`, `a\" b\`, "%PATH%", "$HOME `id`", "^&|<>", "line\nbreak", "é✓"}

func TestArgumentsAndTheProjectReachWSL(t *testing.T) {
	m := windows(t)
	image := m.withDriver()
	m.sh("mkdir sub; echo here >sub/file")
	for _, route := range [][]string{{"--require", "linux_compatibility", "--yes"}, {"--image", image}, {"--image", image, "--payload", `sub\file`}} {
		args := append(append([]string{"do"}, route...), "--", "sh", "-c", `cat sub/file || cat /workspace/sub/file; printf '<%s>' "$@"`, "sh")
		require.Equal(t, "here\n<"+strings.Join(hardArguments, "><")+">", m.run(append(args, hardArguments...)...), route)
	}
}

func TestWindowsSandboxGetsOnlyItsBundle(t *testing.T) {
	m, state := windows(t), harness.Directory(t)
	m.env = append(m.env, "WSB_STANDIN="+onZ(state), "WINEPATH="+onZ(standIns(t)))
	m.sh(`mkdir -p tools/deep; echo 1 >tools/deep/setup.exe; echo KEY=1 >tools/.env; echo 1 >other; printf 3 >"$1/exit"`, state)
	do := func(args ...string) []string {
		return append([]string{"do", "--require", "untrusted_windows", "--payload", onZ(m.project) + `\tools`}, args...)
	}
	require.Contains(t, m.run(do("--dry-run", "--", "setup.exe")...), `C:\WDAShare\payload`)
	require.NoFileExists(t, state+"/configuration")
	m.refuses("overlaps", do("--yes", "--payload", `TOOLS\deep`, "--", "setup.exe")...)
	m.refuses("outside the current folder", do("--yes", "--payload", `C:\windows`, "--", "setup.exe")...)

	ended := m.try("", do("--yes", "--", `tools\deep\setup.exe`)...)
	require.Equal(t, 3, ended.code, ended)
	bundle := regexp.MustCompile(`cleanup_path +(.*)`).FindStringSubmatch(ended.stdout)[1] + `\bundle`
	configuration, err := os.ReadFile(state + "/configuration")
	require.NoError(t, err)
	require.Contains(t, string(configuration), "<HostFolder>"+bundle+"</HostFolder>")
	listed, err := m.command("wine", "cmd", "/c", "dir", "/s", "/b", "/a-d", bundle+`\payload`).Output()
	require.NoError(t, err)
	require.Equal(t, bundle+`\payload\tools\deep\setup.exe`, strings.TrimSpace(string(listed)))
}
