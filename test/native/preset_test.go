//go:build linux

package native

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

// packagesOfBlank returns empty ones by the names that image/Dockerfile installs. test/presets builds with Debian's own.
func packagesOfBlank(t *testing.T) (packages []debianPackage) {
	dockerfile, err := os.ReadFile("../../image/Dockerfile")
	require.NoError(t, err)
	listed := regexp.MustCompile(`--no-install-recommends([^&]+)`).FindSubmatch(dockerfile)
	require.NotNil(t, listed)
	for name := range strings.FieldsSeq(strings.ReplaceAll(string(listed[1]), `\`, "")) {
		packages = append(packages, debianPackage{name, "0", []imagetest.Entry{imagetest.File("./usr/share/of-"+name, "", 0o644)}})
	}
	return packages
}

func TestAPresetIsBuiltOnceThroughTheUsersProxyAndAKilledBuildLeavesNothing(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	debian, err := os.ReadFile(strings.TrimPrefix(imagetest.Debian(t), "tar:"))
	require.NoError(t, err)
	base := imagetest.Push(t, imagetest.Registry(t)+"/debian:12", imagetest.Image(t, imagetest.Config{}, debian, imagetest.Tar(t,
		imagetest.File("etc/apt/sources.list", "deb [trusted=yes] http://only-the-proxy-knows.test ./\n", 0o644),
		imagetest.File("etc/apt/.wh.sources.list.d", "", 0o644),
		imagetest.Directory("etc/sudoers.d", 0o755), imagetest.Symlink("usr/sbin/visudo", "/bin/true"))))
	const login = "me:the-password"
	mirror := mirrorOf(t, packagesOfBlank(t)...)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(login)) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		mirror.ServeHTTP(w, r)
	}))
	defer proxy.Close()
	u.Env = append(u.Env, "A13N_SANDBOX_BASE_IMAGE="+base, fmt.Sprintf("http_proxy=http://%s@%s", login, proxy.Listener.Addr()))

	var (
		creates [2]*exec.Cmd
		said    [2]strings.Builder
	)
	for i := range creates {
		creates[i] = u.Command("create", fmt.Sprint("box", i))
		creates[i].Stdout, creates[i].Stderr = &said[i], &said[i]
		require.NoError(t, creates[i].Start())
	}
	for i, create := range creates {
		require.NoError(t, create.Wait(), &said[i])
	}
	both := said[0].String() + said[1].String()
	require.Equal(t, 1, strings.Count(both, `Building preset "blank"`), both)
	require.Equal(t, 2, strings.Count(both, "driver: native"), both)
	require.Equal(t, "sandbox /home/sandbox /workspace C.UTF-8\nsandbox\nsandbox\njq\t0\n",
		u.Sh("box0", "echo $(id -un) $HOME $PWD $LANG; stat -c %U . ~; dpkg-query -W jq; ls -A; env | grep -i -e proxy -e a13n_envd || true"))
	require.Empty(t, u.Run("exec", "box0", "--user", "root", "--", "sh", "-c", "grep -rlF "+login+" /etc /root /tmp /var/log /var/tmp; test $? = 1"))

	killed := u.Command("create", "killed", "--preset", u.WriteFile("slow.toml", `script = "echo started; sleep infinity"`, 0o600))
	output, err := killed.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, killed.Start())
	for lines := bufio.NewScanner(output); lines.Text() != "started"; {
		require.True(t, lines.Scan(), "the build ended")
	}
	require.NoError(t, killed.Process.Kill())
	require.Error(t, killed.Wait())
	require.Regexp(t, `(?s)/absent: No such file.*bad.toml" did not build`,
		u.Fail("create", "failed", "--preset", u.WriteFile("bad.toml", `script = "cat /absent"`, 0o600)))
	require.Len(t, states(t, u), 2)

	require.Empty(t, u.Run("image", "prune"), "a sandbox needs its preset's image, and finding that takes the base")
	require.Contains(t, u.Run("image", "list"), "preset blank")
	u.Run("delete", "--yes", "box0", "box1")
	require.Contains(t, u.Run("image", "prune"), "preset blank")
	left, err := filepath.Glob(filepath.Join(u.Data(), "*", "*", "*", "*"))
	require.NoError(t, err)
	require.Empty(t, left)
	require.NoDirExists(t, filepath.Join(u.Data(), "sandboxes"))
}
