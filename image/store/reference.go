package store

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
)

// A Kind says where an image is. Each but Registry is its references' prefix.
type Kind string

// The kinds.
const (
	Registry Kind = ""
	// Anonymous is anonymous:NAME, a registry's image for someone other than the user: it gets no login, and comes only from public addresses.
	Anonymous Kind = "anonymous"
	// Layout is oci:DIR[:TAG].
	Layout Kind = "oci"
	// Archive is docker-archive:FILE[:NAME], as docker save writes.
	Archive Kind = "docker-archive"
	// Daemon is docker-daemon:NAME, in a container engine.
	Daemon Kind = "docker-daemon"
	// RootTar is tar:FILE, a root file system.
	RootTar Kind = "tar"
)

const maxReferenceBytes = 4096

// A Reference names an image.
type Reference struct {
	Kind Kind
	// Location is an absolute path, or an image's name.
	Location string
	// Tag chooses among the images of a Layout or an Archive. It may be empty if there is one.
	Tag string
}

// Parse makes a relative path absolute, so that the Reference's String means the same in any directory.
func Parse(text string) (Reference, error) {
	if len(text) > maxReferenceBytes {
		return Reference{}, fmt.Errorf("an image's reference has at most %d bytes", maxReferenceBytes)
	}
	prefix, rest, hasPrefix := strings.Cut(text, ":")
	r := Reference{Kind: Kind(prefix), Location: rest}
	switch {
	case hasPrefix && r.Kind == Anonymous:
		inner, err := Parse(rest)
		if err == nil && inner.Kind != Registry {
			err = fmt.Errorf("the image %q needs a registry's after %s", text, prefix)
		}
		return Reference{Kind: Anonymous, Location: inner.Location}, err
	case hasPrefix && r.Kind == Daemon:
		if rest == "" || rest[0] == '-' {
			return r, fmt.Errorf("the image %q needs a name after %s", text, prefix)
		}
		return r, nil
	case hasPrefix && (r.Kind == Layout || r.Kind == Archive || r.Kind == RootTar):
		return r.withAbsolutePath()
	}
	parsed, err := name.ParseReference(strings.TrimPrefix(text, "docker://"))
	if err != nil || strings.HasPrefix(text, ".") || strings.HasPrefix(text, "/") {
		return r, fmt.Errorf("%q is no image: write [REGISTRY/]NAME[:TAG][@DIGEST] in lower case, "+
			"oci:DIR, docker-archive:FILE, docker-daemon:NAME or tar:FILE", text)
	}
	location := parsed.Name()
	if below, isHub := strings.CutPrefix(location, name.DefaultRegistry+"/"); isHub {
		location = "docker.io/" + below
	}
	return Reference{Location: location}, nil
}

func (r Reference) withAbsolutePath() (_ Reference, err error) {
	if r.Location == "" {
		return r, fmt.Errorf("the image %q needs a path after its colon", r)
	}
	// Both a path and a tag can hold colons, so the path is the longest part that exists.
	for end := len(r.Location); end > 0 && r.Kind != RootTar; end = strings.LastIndexByte(r.Location[:end], ':') {
		if _, err := os.Stat(expandHome(r.Location[:end])); err == nil {
			r.Location, r.Tag = r.Location[:end], strings.TrimPrefix(r.Location[end:], ":")
			break
		}
	}
	r.Location, err = filepath.Abs(expandHome(r.Location))
	return r, err
}

// expandHome does what a shell does not do after a colon.
func expandHome(path string) string {
	if below, found := strings.CutPrefix(path, "~/"); found {
		home, _ := os.UserHomeDir() // only a variable is read
		return filepath.Join(cmp.Or(home, "~"), below)
	}
	return path
}

func (r Reference) String() string {
	switch {
	case r.Kind == Registry:
		return r.Location
	case r.Tag == "":
		return string(r.Kind) + ":" + r.Location
	default:
		return string(r.Kind) + ":" + r.Location + ":" + r.Tag
	}
}

// IsFile reports whether the image is in a file or a directory of this machine.
func (r Reference) IsFile() bool { return r.Kind == Layout || r.Kind == Archive || r.Kind == RootTar }
