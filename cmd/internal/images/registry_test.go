//go:build linux

package images_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/image/store"
)

// front stands before a registry, and passes on the requests that intercept does not answer. It returns its HOST:PORT.
func front(t *testing.T, registry string, intercept func(http.ResponseWriter, *http.Request) (answered bool)) string {
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: registry})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !intercept(w, r) {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func withLayers(t *testing.T, image v1.Image, streams ...[]byte) v1.Image {
	for _, stream := range streams {
		layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(stream)), nil })
		require.NoError(t, err)
		image, err = mutate.AppendLayers(image, layer)
		require.NoError(t, err)
	}
	return image
}

func withConfig(t *testing.T, image v1.Image, change func(*v1.ConfigFile)) v1.Image {
	config, err := image.ConfigFile()
	require.NoError(t, err)
	config = config.DeepCopy()
	change(config)
	image, err = mutate.ConfigFile(image, config)
	require.NoError(t, err)
	return image
}

type meter struct {
	size, bytes int64
	finished    bool
}

func (m *meter) Add(bytes int)    { m.bytes += int64(bytes) }
func (m *meter) Finish(err error) { m.finished = err == nil }

func TestARegistryIsAskedOnce(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		registry := imagetest.Registry(t)
		var requests atomic.Int32
		host := front(t, registry, func(http.ResponseWriter, *http.Request) bool { return requests.Add(1) < 0 })
		ours := withLayers(t, wordImage(t, "0"), gzipped(t, wordLayer(t, "1")), zstandard(t, wordLayer(t, "2")),
			gzipped(t, wordLayer(t, "3")), gzipped(t, wordLayer(t, "1")), zstandard(t, wordLayer(t, "ours")))
		foreign := withConfig(t, wordImage(t, "foreign"), func(c *v1.ConfigFile) { c.Architecture = "mips" })
		tag, err := name.NewTag(registry + "/words")
		require.NoError(t, err)
		require.NoError(t, remote.WriteIndex(tag, mutate.AppendManifests(empty.Index,
			mutate.IndexAddendum{Add: foreign, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "mips"}}},
			mutate.IndexAddendum{Add: ours, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}}})))

		var progress meter
		image, err := f.Get(t.Context(), host+"/words", store.Options{Progress: func(_ string, size int64) store.Meter {
			progress.size = size
			return &progress
		}})
		require.NoError(t, err)
		defer image.Release()
		require.Equal(t, "ours", wordOf(t, image))
		require.NotZero(t, progress.size)
		require.Equal(t, meter{progress.size, progress.size, true}, progress)

		imagetest.Push(t, registry+"/words", wordImage(t, "moved"))
		requests.Store(0)
		require.Equal(t, image.ID, f.get(host+"/words:latest").ID)
		require.Zero(t, requests.Load())
		refreshed, err := f.Get(t.Context(), host+"/words", store.Options{Refresh: true})
		require.NoError(t, err)
		defer refreshed.Release()
		require.Equal(t, "moved", wordOf(t, f.get(host+"/words")))

		f.refuses(imagetest.Push(t, registry+"/foreign", foreign), "it is for linux/mips")
		f.refuses(host+"/absent", "does not have it")
	})
}

func TestARegistryThatLiesIsRefused(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		registry, honest, forged := imagetest.Registry(t), wordImage(t, "honest"), wordLayer(t, "forged")
		imagetest.Push(t, registry+"/words", honest)
		manifest, err := honest.Manifest()
		require.NoError(t, err)
		f.refuses(front(t, registry, func(w http.ResponseWriter, r *http.Request) bool {
			isLayer := strings.HasSuffix(r.URL.Path, manifest.Layers[0].Digest.Hex)
			if isLayer {
				_, _ = w.Write(forged)
			}
			return isLayer
		})+"/words", "sha256")

		// Other layers under the same configuration would take the honest image's ID.
		imagetest.Push(t, registry+"/words:forged", wordImage(t, "forged"))
		other, err := wordImage(t, "forged").Manifest()
		require.NoError(t, err)
		raw, err := honest.RawManifest()
		require.NoError(t, err)
		host := front(t, registry, func(w http.ResponseWriter, r *http.Request) bool {
			isManifest := strings.Contains(r.URL.Path, "/manifests/")
			if isManifest {
				w.Header().Set("Content-Type", string(manifest.MediaType))
				_, _ = w.Write(bytes.ReplaceAll(raw, []byte(manifest.Layers[0].Digest.Hex), []byte(other.Layers[0].Digest.Hex)))
			}
			return isManifest
		})
		f.refuses(host+"/words", "its content has the digest")
		digest, err := honest.Digest()
		require.NoError(t, err)
		f.refuses(host+"/words@"+digest.String(), "does not match")
		require.Equal(t, "honest", wordOf(t, f.get(registry+"/words@"+digest.String())))
	})
}

func TestDockersLoginsAreUsed(t *testing.T) {
	asUser(t, func(t *testing.T, f fixture) {
		registry, directory := imagetest.Registry(t), t.TempDir()
		host := front(t, registry, func(w http.ResponseWriter, r *http.Request) bool {
			user, password, _ := r.BasicAuth()
			refused := user != "ann" || password != "hush"
			if refused {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
				w.WriteHeader(http.StatusUnauthorized)
			}
			return refused
		})
		t.Setenv("DOCKER_CONFIG", directory)
		t.Setenv("PATH", directory+":"+os.Getenv("PATH"))
		write := func(name, content string) {
			require.NoError(t, os.WriteFile(filepath.Join(directory, name), []byte(content), 0o700))
		}
		imagetest.Push(t, registry+"/stored", wordImage(t, "stored"))
		imagetest.Push(t, registry+"/helped", wordImage(t, "helped"))
		write("config.json", "{}")
		f.refuses(host+"/stored", "docker login "+host)
		write("config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, host, base64.StdEncoding.EncodeToString([]byte("ann:hush"))))
		require.Equal(t, "stored", wordOf(t, f.get(host+"/stored")))
		write("config.json", fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, host))
		write("docker-credential-test", "#!/bin/sh\ncat >/dev/null\necho '{\"Username\": \"ann\", \"Secret\": \"hush\"}'\n")
		require.Equal(t, "helped", wordOf(t, f.get(host+"/helped")))
	})
}
