package container

import (
	"archive/tar"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/sandbox"
)

// A root is what a sandbox has of an image that is not ours. It is settled before any command has run, and kept in
// a label: the configuration of a container and of its checkpoints is the daemon's.
type root struct {
	// Image is the engine's ID.
	Image string `json:"image"`
	// Volume is where the daemon lies. No image can foresee that path and put a link there.
	Volume string `json:"volume"`
	guest.Commands
}

// commands returns nil for a preset.
func (r *root) commands() *guest.Commands {
	if r == nil {
		return nil
	}
	return &r.Commands
}

const volumePrefix = "/.a13n-"

func rootIn(labels map[string]string) (*root, error) {
	var r root
	if err := json.Unmarshal([]byte(labels[labelRoot]), &r); err != nil || r.Image == "" || !strings.HasPrefix(r.Volume, volumePrefix) {
		return nil, fmt.Errorf("the label %s does not describe its image", labelRoot)
	}
	return &r, nil
}

// rootOf returns the one that a checkpoint was made on.
func (d *Driver) rootOf(ctx context.Context, checkpoint string) (*root, error) {
	found, err := d.inspectImage(ctx, checkpoint)
	if err != nil {
		return nil, err
	}
	return rootIn(found.Config.Labels)
}

// freshRoot keeps the root of a sandbox that is reset, since its reference may name something else by now.
func (d *draft) freshRoot(ctx context.Context) (*root, error) {
	if d.replaces != nil {
		if id, err := d.driver.engine.ImageID(ctx, d.replaces.root.Image); err != nil || id != "" {
			return d.replaces.root, err
		}
	}
	name, err := d.driver.fetch(ctx, d.Image)
	if err != nil {
		return nil, err
	}
	original, err := d.driver.inspectImage(ctx, name)
	if err != nil {
		return nil, err
	}
	config := original.Config
	r := &root{Volume: volumePrefix + sandbox.RandomWord(), Commands: guest.CommandsOf(config.WorkingDir, config.Env)}
	if r.Image, err = d.withoutVolumes(ctx, original); err != nil {
		return nil, err
	}
	user, subject := d.Account(config.User)
	if r.Account, err = d.accountIn(ctx, r.Image, user); err != nil {
		return nil, fmt.Errorf("%s is %q: %w", subject, user, err)
	}
	// The engines for macOS show shared files as any account's own. Root can read anyone's.
	if d.Home != sandbox.HomeNone && runtime.GOOS == "linux" && (d.Home == sandbox.HomeReadWrite || r.Account.UID != 0) {
		owner, err := d.homeAccount(ctx)
		r.Account = envd.Account{UID: uint32(owner.uid), GID: uint32(owner.gid)}
		return r, err
	}
	return r, nil
}

func (p *place) accountIn(ctx context.Context, image, user string) (envd.Account, error) {
	if user == "" {
		return envd.Account{}, nil
	}
	borrowed, remove, err := p.borrow(ctx, image)
	if err != nil {
		return envd.Account{}, err
	}
	defer remove()
	return envd.AccountOf(user, func(path string) (io.ReadCloser, error) { return p.driver.open(ctx, borrowed, path) })
}

// noSuchFile has the words of Docker and of Podman.
var noSuchFile = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)could not (find|be found)|no such (container:path|file)`)
})

// open returns a file of a container. What is missing or no regular file is empty.
func (d *Driver) open(ctx context.Context, container, name string) (io.ReadCloser, error) {
	const links = 8
	for range links {
		reader, writer := io.Pipe()
		go func(source string) {
			_ = writer.CloseWithError(d.engine.Pipe(ctx, nil, writer, "cp", source, "-")) // never fails
		}(container + ":" + name)
		archive := tar.NewReader(reader)
		header, err := archive.Next()
		if err == nil && header.Typeflag == tar.TypeReg {
			return struct {
				io.Reader
				io.Closer
			}{archive, reader}, nil
		}
		_ = reader.Close() // never fails
		if err != nil && !noSuchFile().MatchString(err.Error()) {
			return nil, err
		} else if err != nil || header.Typeflag != tar.TypeSymlink {
			break
		}
		name = sandbox.Resolve(path.Dir(name), header.Linkname)
	}
	return io.NopCloser(strings.NewReader("")), nil
}

// blanks are the flags that empty each variable of the image's by which it could stop the daemon, or choose the gateway's
// proxy and so an opening in the firewall. Commands get them from the daemon's settings.
func (r *root) blanks() (flags []string) {
	if r == nil {
		return nil
	}
	for _, variable := range r.Env {
		name, _, _ := strings.Cut(variable, "=")
		if slices.Contains([]string{"GODEBUG", "GOGC", "GOMAXPROCS", "GOMEMLIMIT", "GOTRACEBACK"}, name) ||
			strings.HasPrefix(name, "GRPC_") || strings.HasSuffix(strings.ToLower(name), "_proxy") {
			flags = append(flags, "--env="+name+"=")
		}
	}
	return flags
}
