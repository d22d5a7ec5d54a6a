//go:build linux

package egress

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
	"testing/fstest"
)

const (
	wheelName  = "greeting-1.0-py3-none-any.whl"
	debControl = "Package: greeting\nVersion: 1.0\nArchitecture: all\nMaintainer: none\nDescription: a greeting\n"
)

// stock offers a package named greeting to pip, npm, Go, Cargo and apt-get, and a repository to Git.
func (m *mocks) stock() error {
	deb := debOf(tarball("./control", debControl), tarball("./greeting", "hello\n"))
	wheel, err := zipOf(fstest.MapFS{
		"greeting.py":                     {Data: []byte("print('hello')\n")},
		"greeting-1.0.dist-info/METADATA": {Data: []byte("Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")},
		"greeting-1.0.dist-info/WHEEL":    {Data: []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")},
		"greeting-1.0.dist-info/RECORD":   {},
	})
	module, moduleErr := zipOf(fstest.MapFS{"example.test/Greeting@v1.0.0/greeting": {Data: []byte("hello\n")}})
	crate := tarball("greeting-1.0.0/Cargo.toml", "[package]\nname = \"greeting\"\nversion = \"1.0.0\"\ndescription = \"hello\"\n[lib]\npath = \"lib.rs\"\n")
	m.Web.HandleFunc("/cargo/config.json", func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, `{"dl": "https://%s/cargo"}`, r.Host) })
	m.Web.Handle("/", http.FileServerFS(fstest.MapFS{
		"go/example.test/!greeting/@v/v1.0.0.info": {Data: []byte(`{"Version": "v1.0.0"}`)},
		"go/example.test/!greeting/@v/v1.0.0.mod":  {Data: []byte("module example.test/Greeting\n")},
		"go/example.test/!greeting/@v/v1.0.0.zip":  {Data: module},
		"cargo/gr/ee/greeting":                     {Data: fmt.Appendf(nil, `{"name": "greeting", "vers": "1.0.0", "deps": [], "features": {}, "cksum": "%x"}`, sha256.Sum256(crate))},
		"cargo/greeting/1.0.0/download":            {Data: crate},
		"pip/greeting/index.html":                  {Data: fmt.Appendf(nil, `<!DOCTYPE html><a href="%s">%[1]s</a>`, wheelName)},
		"pip/greeting/" + wheelName:                {Data: wheel},
		"npm/greeting.tgz":                         {Data: tarball("package/package.json", `{"name": "greeting", "version": "1.0.0", "description": "hello"}`)},
		"apt/greeting.deb":                         {Data: deb},
		"apt/Packages":                             {Data: fmt.Appendf(nil, "%sFilename: greeting.deb\nSize: %d\nSHA256: %x\n", debControl, len(deb), sha256.Sum256(deb))},
	}))
	describe := func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0":
			{"name": "greeting", "version": "1.0.0", "dist": {"tarball": "https://%s/npm/greeting.tgz"}}}}`, r.Host)
	}
	m.Web.HandleFunc("/npm/greeting", describe)
	m.Web.HandleFunc("/npm/@scope%2fgreeting", describe)
	return errors.Join(err, moduleErr, m.stockGit())
}

// stockGit lets anyone clone /git/repo. Everything under /private takes the secret.
func (m *mocks) stockGit() error {
	git, err := exec.LookPath("git")
	if err != nil {
		return err
	}
	env := []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1", "GIT_PROJECT_ROOT=" + m.Directory, "GIT_HTTP_EXPORT_ALL=1"}
	m.Web.Handle("/git/", &cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: "/git", Env: env})
	private := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: "/private", Env: append(env, "REMOTE_USER=bot")}
	m.Web.HandleFunc("/private/", func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != m.secret {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		private.ServeHTTP(w, r)
	})
	_, err = output("env", env[0], env[1], "sh", "-ec", `git init -q "$0"; cd "$0"; echo hello >greeting; git add .
		git -c user.name=test -c user.email=test@example.com commit -qm Greet`, m.Path("repo"))
	return err
}

func zipOf(files fstest.MapFS) ([]byte, error) {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for name, file := range files { // AddFS would add directories, which a Go module must not have.
		entry, err := w.Create(name)
		if err != nil {
			return nil, err
		}
		_, _ = entry.Write(file.Data) // Writing to memory does not fail.
	}
	err := w.Close()
	return packed.Bytes(), err
}

// tarball returns one file as .tar.gz. Writing to memory does not fail.
func tarball(name, content string) []byte {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	w := tar.NewWriter(compressed)
	_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))})
	_, _ = w.Write([]byte(content))
	w.Close()
	compressed.Close()
	return packed.Bytes()
}

// debOf returns a Debian package, which is an ar archive.
func debOf(control, data []byte) []byte {
	deb := []byte("!<arch>\n")
	add := func(name string, content []byte) {
		deb = fmt.Appendf(deb, "%-16s%-12d%-6d%-6d%-8d%-10d`\n%s%s", name, 0, 0, 0, 644, len(content), content, strings.Repeat("\n", len(content)%2))
	}
	add("debian-binary", []byte("2.0\n"))
	add("control.tar.gz", control)
	add("data.tar.gz", data)
	return deb
}
