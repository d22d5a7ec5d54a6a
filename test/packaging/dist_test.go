package packaging

import (
	"archive/zip"
	"debug/buildinfo"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// A candidate, since Debian spells its version differently.
const version = "1.2.3-rc.4"

// TestRelease starts where a user does, from a clone.
func TestRelease(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_DIST") == "" {
		t.Skip("builds for every platform: run make test-dist")
	}
	url := publish(t)
	checkout := clone(t, url, "first", "022")
	output(t, script(checkout, `make dist VERSION="$1"`, version))
	dist := filepath.Join(checkout, "dist")
	deb := filepath.Join(dist, "a13n-sandbox_"+version+"_"+runtime.GOARCH+".deb")

	for name, test := range map[string]func(*testing.T){
		"sums cover every file":          func(t *testing.T) { testSums(t, dist) },
		"another build is the same":      func(t *testing.T) { testRebuild(t, url, dist) },
		"each platform has its programs": func(t *testing.T) { testPlatforms(t, dist) },
		"the tarball works":              func(t *testing.T) { testTarball(t, dist) },
		"make install works":             func(t *testing.T) { testInstall(t, url) },
		"the package works":              func(t *testing.T) { testPackage(t, deb) },
		"the service works":              func(t *testing.T) { testService(t, deb) },
		"AppArmor gets a profile":        func(t *testing.T) { testAppArmor(t, deb) },
		"a native sandbox works":         func(t *testing.T) { testNative(t, deb) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func testSums(t *testing.T, dist string) {
	require.Equal(t, output(t, script(dist, `export LC_ALL=C; printf '%s: OK\n' *.*`)), output(t, script(dist, `LC_ALL=C sha256sum --check SHA256SUMS`)))
}

func testRebuild(t *testing.T, url, dist string) {
	checkout := clone(t, url, "second one", "077")
	output(t, script(checkout, `umask 077; touch untracked; TZ=XYZ-9 make dist VERSION="$1"`, version))
	require.Equal(t, output(t, script(dist, "cat SHA256SUMS")), output(t, script(checkout, "cat dist/SHA256SUMS")))
}

// unpack returns the prefix that an archive holds.
func unpack(t *testing.T, dist, system, architecture string) string {
	name, directory := strings.Join([]string{"a13n-sandbox", version, system, architecture}, "_"), harness.Directory(t)
	if system == "windows" {
		archive, err := zip.OpenReader(filepath.Join(dist, name+".zip"))
		require.NoError(t, err)
		require.NoError(t, errors.Join(os.CopyFS(directory, archive), archive.Close()))
	} else {
		output(t, script(directory, `tar -xf "$1"`, filepath.Join(dist, name+".tar.gz")))
	}
	return filepath.Join(directory, name)
}

func testPlatforms(t *testing.T, dist string) {
	requireBuilt := func(prefix, system, architecture string, programs ...string) {
		require.Equal(t, programs, strings.Fields(output(t, script(prefix, "LC_ALL=C ls bin"))))
		for _, program := range programs {
			info, err := buildinfo.ReadFile(filepath.Join(prefix, "bin", program))
			require.NoError(t, err)
			system := system
			if strings.Contains(program, "-linux-") {
				system = "linux"
			}
			require.Subset(t, info.Settings, []debug.BuildSetting{
				{Key: "GOOS", Value: system}, {Key: "GOARCH", Value: architecture}, {Key: "CGO_ENABLED", Value: "0"},
			})
		}
	}
	for _, architecture := range []string{"amd64", "arm64"} {
		requireBuilt(unpack(t, dist, "linux", architecture), "linux", architecture, "a13n-envd", "a13n-sandbox")
		requireBuilt(unpack(t, dist, "darwin", architecture), "darwin", architecture, "a13n-envd-linux-"+architecture, "a13n-sandbox")
		requireBuilt(unpack(t, dist, "windows", architecture), "windows", architecture, "a13n-envd-linux-"+architecture, "a13n-sandbox-linux-"+architecture, "a13n-sandbox.exe")

		root := harness.Directory(t)
		fields := output(t, script(root, `dpkg-deb --extract "$1" .; dpkg-deb --field "$1" Version Architecture`,
			filepath.Join(dist, "a13n-sandbox_"+version+"_"+architecture+".deb")))
		require.Equal(t, "Version: 1.2.3~rc.4\nArchitecture: "+architecture, fields, "a candidate sorts before its release")
		requireBuilt(filepath.Join(root, "usr"), "linux", architecture, "a13n-envd", "a13n-sandbox")
	}
}

func testTarball(t *testing.T, dist string) {
	requireWorks(t, unpack(t, dist, "linux", runtime.GOARCH))
}

func testInstall(t *testing.T, url string) {
	checkout, staging, home := clone(t, url, "source", "077"), harness.Directory(t), harness.Directory(t)
	output(t, script(checkout, `
		umask 077
		make install VERSION="$1" DESTDIR="$2"
		make install VERSION="$1" PREFIX="$3/my programs"`, version, staging, home))
	require.NoError(t, os.RemoveAll(checkout))
	requireWorks(t, filepath.Join(staging, "usr/local"))
	requireWorks(t, filepath.Join(home, "my programs"))
}

// requireWorks uses an installation from elsewhere, with nothing of ours on PATH.
func requireWorks(t *testing.T, prefix string) {
	for _, file := range []string{
		"share/bash-completion/completions/a13n-sandbox", "share/zsh/site-functions/_a13n-sandbox",
		"share/fish/vendor_completions.d/a13n-sandbox.fish", "share/doc/a13n-sandbox/docs/install.md",
		"lib/systemd/system/a13n-envd-connect.service", "share/a13n-sandbox/connect.env",
	} {
		require.FileExists(t, filepath.Join(prefix, file))
	}
	require.Empty(t, output(t, script(prefix, "find . ! -perm -444 -o -perm /022")), "all may read, and only the owner write")
	require.Equal(t, "a13n-envd "+version, output(t, exec.Command(filepath.Join(prefix, "bin/a13n-envd"), "--version")))

	cmd := exec.Command(filepath.Join(prefix, "bin/a13n-sandbox"), "exec", "--local", "--", "tr", "a-z", "A-Z")
	cmd.Dir, cmd.Env, cmd.Stdin = harness.Directory(t), []string{"PATH=/usr/bin:/bin"}, strings.NewReader("installed")
	require.Equal(t, "INSTALLED", output(t, cmd))
}
