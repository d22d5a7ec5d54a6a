package agent

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	publicRegistry = "https://registry.npmjs.org/"

	// maxPackageBytes bounds a download.
	maxPackageBytes = 256 << 20
)

// A registry is one of npm's.
type registry struct{ *url.URL }

// usersRegistry reads npm's variable. It does not read .npmrc, whose registries tend to need the tokens that are in it.
func usersRegistry() (registry, error) {
	address, err := url.Parse(cmp.Or(os.Getenv("npm_config_registry"), os.Getenv("NPM_CONFIG_REGISTRY"), publicRegistry))
	if err != nil || address.Host == "" || address.User != nil {
		return registry{}, errors.New("NPM_CONFIG_REGISTRY must be a URL with no login in it")
	}
	address.Path = strings.TrimRight(address.Path, "/") + "/"
	return registry{address}, nil
}

// unpack writes the wanted files of a package, once the whole of it has matched its hash.
func (r registry) unpack(ctx context.Context, name, version, directory string, isWanted func(name string) bool) error {
	var manifest struct {
		Dist struct{ Tarball, Integrity string }
	}
	text, err := download(ctx, r.JoinPath(name, version).String(), nil)
	if err != nil {
		return err
	} else if err := json.Unmarshal(text, &manifest); err != nil {
		return fmt.Errorf("the registry's entry for %s: %w", name, err)
	}
	packed, err := download(ctx, manifest.Dist.Tarball, sandbox.ObserverOf(ctx).Download)
	if err != nil {
		return err
	}
	if sum := sha512.Sum512(packed); manifest.Dist.Integrity != "sha512-"+base64.StdEncoding.EncodeToString(sum[:]) {
		return fmt.Errorf("%s@%s does not match the hash that the registry gives", name, version)
	}
	stream, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return err
	}
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		// With no link among them, a local name cannot lead out of directory.
		if _, name, _ := strings.Cut(header.Name, "/"); header.Typeflag == tar.TypeReg && filepath.IsLocal(name) && isWanted(name) {
			if err := writeProgram(directory, filepath.Clean(name), archive); err != nil {
				return err
			}
		}
	}
}

// writeProgram writes a file that every account can run, whatever the umask.
func writeProgram(directory, name string, content io.Reader) error {
	for part := range strings.SplitSeq(name, "/") {
		if err := makePublic(directory); err != nil {
			return err
		}
		directory = filepath.Join(directory, part)
	}
	file, err := os.Create(directory)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return cmp.Or(err, file.Chmod(0o755), file.Close())
}

// download shows its progress on a meter from newMeter, unless that is nil.
func download(ctx context.Context, address string, newMeter func(name string, size int64) sandbox.Meter) (_ []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%q answers with status %d", address, response.StatusCode)
	}
	var body io.Reader = response.Body
	if newMeter != nil {
		meter := newMeter(address, max(0, response.ContentLength))
		defer func() { meter.Finish(err) }()
		body = io.TeeReader(body, metered{meter})
	}
	content := &boundedBuffer{room: maxPackageBytes}
	if _, err := io.Copy(content, body); err != nil {
		return nil, fmt.Errorf("download %q: %w", address, err)
	}
	return content.bytes, nil
}

type metered struct{ sandbox.Meter }

func (m metered) Write(bytes []byte) (int, error) {
	m.Add(len(bytes))
	return len(bytes), nil
}
