//go:build linux

package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestGrpcurlWorksAsTheDocsShow(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"grpcurl", "jq"} {
		if _, err := exec.LookPath(program); err != nil {
			harness.Lacks(t, program)
		}
	}
	_, example, _ := strings.Cut(string(try(os.ReadFile("../../docs/carriers.md")).ok(t)), "[grpcurl]")
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(example, 2)
	require.Len(t, blocks, 2, "one block starts the daemon, and one calls it")

	path := "PATH=" + filepath.Dir(harness.Binary(t, "a13n-envd")) + ":" + os.Getenv("PATH")
	script := blocks[0][1] + "trap 'kill $!; wait $!' EXIT; read listening\n" + blocks[1][1]
	launch := harness.Prepare(t, harness.Config{Bare: true, Env: []string{path}, Launcher: []string{"sh", "-ec", script}})
	var stdout strings.Builder
	launch.Cmd.Stdout = &stdout
	proceed := try(launch.Cmd.StdinPipe()).ok(t)
	defer proceed.Close()
	require.NoError(t, launch.Cmd.Start())
	harness.Until(t, "the daemon listens", func() bool { return strings.Contains(launch.Log.String(), `"listening"`) })
	try(proceed.Write([]byte("\n"))).ok(t)

	require.NoError(t, launch.Cmd.Wait())
	require.Subset(t, strings.Split(stdout.String(), "\n"), []string{"eip.v1.DeviceService", "eip.v1.SessionService", "hello", `  "closed": true`})
}
