//go:build linux

package agents

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net/http"
	"strings"
	"sync"
)

// A registry is npm's. It has one version of each package.
type registry struct{ pages sync.Map }

// publish takes the fields that package.json has beyond the name and version, each after a comma.
func (r *registry) publish(name, version, fields string, files map[string]string) {
	manifest := fmt.Sprintf(`{"name": %q, "version": %q%s`, name, version, fields)
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	files["package.json"] = manifest + "}"
	for name, content := range files {
		// A Buffer cannot fail.
		_ = archive.WriteHeader(&tar.Header{Name: "package/" + name, Mode: 0o755, Size: int64(len(content))})
		_, _ = archive.Write([]byte(content))
	}
	_, _ = archive.Close(), compressed.Close()
	tarball, sum := fmt.Sprintf("%s/-/%s.tgz", name, version), sha512.Sum512(packed.Bytes())
	manifest += fmt.Sprintf(`, "dist": {"tarball": "https://registry.npmjs.org/%s", "integrity": "sha512-%s"}}`, tarball, base64.StdEncoding.EncodeToString(sum[:]))
	r.pages.Store(tarball, packed.String())
	r.pages.Store(name+"/"+version, manifest)
	r.pages.Store(name, fmt.Sprintf(`{"name": %q, "dist-tags": {"latest": %q}, "versions": {%[2]q: %s}}`, name, version, manifest))
}

func (r *registry) withdraw(name string) { r.pages.Delete(name) }

func (r *registry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if page, found := r.pages.Load(strings.TrimPrefix(request.URL.Path, "/")); found {
		fmt.Fprint(w, page)
	} else {
		http.NotFound(w, request)
	}
}
