//go:build linux

package tutorial

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mocknet"
	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

// An example is a command of the page, and what the page says that it prints.
type example struct{ command, output string }

var (
	consoleBlock = regexp.MustCompile("(?ms)^```console\n(.*?)^```$")
	timeOfDay    = regexp.MustCompile(`\d\d:\d\d:\d\d`)
	duration     = regexp.MustCompile(`\([\d.]+ m?s\) *`)
)

func examplesIn(page string) (examples []example) {
	for _, block := range consoleBlock.FindAllStringSubmatch(page, -1) {
		for line := range strings.Lines(block[1]) {
			if command, found := strings.CutPrefix(line, "$ "); found {
				examples = append(examples, example{command: command})
			} else {
				examples[len(examples)-1].output += line
			}
		}
	}
	return examples
}

// withoutTimes takes out what differs from run to run.
func withoutTimes(output string) string {
	return duration.ReplaceAllString(timeOfDay.ReplaceAllString(output, "TIME"), "DURATION")
}

// pattern matches the example's output, in which a line of three dots stands for any lines.
func (e example) pattern() string {
	var pattern strings.Builder
	for line := range strings.Lines(withoutTimes(e.output)) {
		if strings.TrimSpace(line) == "..." {
			pattern.WriteString(`(.*\n)*`)
		} else {
			pattern.WriteString(regexp.QuoteMeta(line))
		}
	}
	return "^" + pattern.String() + "$"
}

// newReader returns an account with the product on its PATH, in a closed network where a mock is example.com.
func newReader(t *testing.T) *users.User {
	for _, program := range []string{"/usr/bin/git", "/usr/bin/curl"} {
		if _, err := os.Stat(program); err != nil {
			harness.Lacks(t, program)
		}
	}
	reader := users.New(t, users.Single)
	reader.Install()
	reader.WriteFile(".gitconfig", "[user]\nname = Ada\nemail = ada@example.test\n[init]\ndefaultBranch = main\n", 0o644)
	network, err := mocknet.New(harness.Directory(t))
	require.NoError(t, err)
	network.Web.HandleFunc("example.com/", func(http.ResponseWriter, *http.Request) {})
	require.NoError(t, network.Enter())
	reader.Env = append(append(reader.Env, network.Settings()...), "PATH=/usr/bin:/bin:"+filepath.Dir(reader.CLI))
	return reader
}

func TestEachCommandPrintsWhatThePageSays(t *testing.T) {
	page, err := os.ReadFile("../../docs/tutorial.md")
	require.NoError(t, err)
	examples := examplesIn(string(page))
	require.NotEmpty(t, examples)

	// One shell runs them all, so that cd and export last. A NUL and the exit code follow each one's output.
	var script strings.Builder
	for _, e := range examples {
		fmt.Fprintf(&script, "%sprintf '\\0%%d\\0' $?\n", e.command)
	}
	reader := newReader(t)
	reader.Adjust = func(cmd *exec.Cmd) { cmd.Path, cmd.Args[0] = "/bin/sh", "sh" }
	shell := reader.Command("-c", script.String())
	reader.Adjust = nil
	transcript, err := shell.CombinedOutput()
	require.NoError(t, err, "%s", transcript)

	fields := strings.Split(strings.ReplaceAll(string(transcript), reader.Home, "/home/ada"), "\x00")
	require.Len(t, fields, 2*len(examples)+1, "%s", transcript)
	for i, e := range examples {
		output, code := fields[2*i], fields[2*i+1]
		assert.Regexp(t, e.pattern(), withoutTimes(output), "$ %s%s", e.command, output)
		assert.Equal(t, strings.Contains(e.command, "# fails"), code != "0", "$ %sexited with %s", e.command, code)
	}
}
