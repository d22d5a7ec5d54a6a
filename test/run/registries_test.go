//go:build linux

package run

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// serveRegistries has the package "answer" on npm and on PyPI. A failed write shows as a failed install.
func serveRegistries(web *http.ServeMux) {
	const wheel = "/packages/answer-1.0-py3-none-any.whl"
	web.HandleFunc("registry.npmjs.org/answer", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"name": "answer", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "answer", "version": "1.0.0", "dist": {"tarball": "https://registry.npmjs.org/answer/-/answer-1.0.0.tgz"}}}}`)
	})
	web.HandleFunc("registry.npmjs.org/answer/-/answer-1.0.0.tgz", func(w http.ResponseWriter, _ *http.Request) {
		compressed := gzip.NewWriter(w)
		defer compressed.Close()
		archive := tar.NewWriter(compressed)
		defer archive.Close()
		for name, content := range map[string]string{"package.json": `{"name": "answer", "version": "1.0.0"}`, "index.js": "module.exports = 42"} {
			_ = archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o644, Size: int64(len(content))})
			_, _ = io.WriteString(archive, content)
		}
	})
	web.HandleFunc("pypi.org/simple/answer/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!DOCTYPE html><a href="https://files.pythonhosted.org%s">answer</a>`, wheel)
	})
	web.HandleFunc("files.pythonhosted.org"+wheel, func(w http.ResponseWriter, _ *http.Request) {
		archive := zip.NewWriter(w)
		defer archive.Close()
		for name, content := range map[string]string{
			"answer.py":                     "value = 42\n",
			"answer-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1.0\n",
			"answer-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
			"answer-1.0.dist-info/RECORD":   "",
		} {
			if file, err := archive.Create(name); err == nil {
				_, _ = io.WriteString(file, content)
			}
		}
	})
}

func TestANodeProjectPassesItsTestsInAFirstRun(t *testing.T) {
	d := newDeveloper(t, users.Range, `echo node_modules >.gitignore; echo 'console.log(require("answer"))' >test.js
		echo '{"dependencies": {"answer": "^1"}, "scripts": {"test": "node test.js"}}' >package.json`)
	if node := os.Getenv("SANDBOX_TEST_NODE"); node != "" {
		d.Env = append(d.Env, "PATH="+d.variable("PATH")+":"+node+"/bin")
	} else if _, err := os.Stat("/usr/bin/npm"); err != nil {
		harness.Lacks(t, "npm in /usr/bin, or SANDBOX_TEST_NODE")
	}
	result := d.run("npm install >&2; npm test --silent; ! curl -fsS -X PUT https://registry.npmjs.org/published")
	require.Equal(t, "42\n", result.stdout)
	require.Empty(t, network.HeardOf("/published"))
	require.Contains(t, result.stderr, "package-lock.json")
	require.NotContains(t, result.stderr, "node_modules/")

	require.Contains(t, d.run("! curl -fsS https://registry.npmjs.org/answer", "--no-registries").stderr, "denied registry.npmjs.org")
}

func TestAPythonProjectPassesItsTestsInAFirstRun(t *testing.T) {
	if exec.Command("/usr/bin/python3", "-c", "import pip").Run() != nil {
		harness.Lacks(t, "python3-pip")
	}
	d := newDeveloper(t, users.Single, `echo answer >requirements.txt
		printf 'import answer, unittest\nclass T(unittest.TestCase):\n def test(self): self.assertEqual(answer.value, 42)\n' >test_answer.py`)
	require.Contains(t, d.run("pip3 install -r requirements.txt; python3 -m unittest").stderr, "Ran 1 test")
}
