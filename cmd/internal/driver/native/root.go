//go:build linux

package native

import (
	"cmp"
	"context"
	"fmt"
	"path"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/images"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/image/store"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A root is what lies under a generation's own files, and who runs commands on it. Both are settled before any command has run.
type root struct {
	// Image is an ID of the store's, or empty if there is a Host.
	Image   string       `json:"image"`
	Host    *host        `json:"host,omitempty"`
	Account envd.Account `json:"account"`
	// IsForHome says that Account is not the image's, which could not use the home mount.
	IsForHome bool `json:"account_for_home,omitempty"`
}

// chooseRoot settles the root of a sandbox that starts anew.
func (d *draft) chooseRoot(ctx context.Context) error {
	if d.Spec.Image == sandbox.HostImage {
		return d.chooseHost(ctx)
	}
	// A reference may be a relative path, or name something else by now. A preset's file is read again.
	if d.replaces != nil && d.Spec.Image != "" {
		return nil
	}
	image, err := d.fetchImage(ctx)
	if err != nil {
		return err
	}
	d.releases = append(d.releases, image.Release)
	d.Root = root{Image: image.ID}
	user, subject := d.Spec.Account(image.User)
	if d.Root.Account, err = accountIn(image.Root, user, d.Mapping); err != nil {
		return fmt.Errorf("%s is %q: %w", subject, user, err)
	}
	if !canUseHome(d.Spec, d.Mapping, d.Root.Account) {
		d.Root.Account, d.Root.IsForHome = envd.Account{UID: userns.UserID, GID: userns.UserID}, true
	}
	return nil
}

// IsCurrent implements sandbox.SpareKeeper. A tag may have been pulled again, or a preset's file changed.
func (*Driver) IsCurrent(ctx context.Context, prepared sandbox.Draft) bool {
	d := prepared.(*draft)
	image, err := d.fetchImage(ctx)
	if err != nil {
		return false
	}
	defer image.Release()
	return image.ID == d.Root.Image
}

func (d *draft) fetchImage(ctx context.Context) (*store.Image, error) {
	cache := images.Open(d.driver.data, d.Mapping)
	options := images.Pulling(ctx, d.driver.config.Engine)
	if d.Spec.Image == "" {
		return d.presetImage(ctx, cache, options)
	}
	return cache.Get(ctx, d.driver.locate(d.Spec.Image), options)
}

func (d *Driver) openImage(m userns.Mapping, r root) (*store.Image, error) {
	image, err := images.Open(d.data, m).ByID(r.Image)
	if err != nil {
		return nil, fmt.Errorf("open the sandbox's image: %w", err)
	}
	return image, nil
}

// launchingOf returns all that r is started with. A prune leaves its image until release.
func (d *Driver) launchingOf(r record) (_ *launching, release func(), _ error) {
	l, err := newLaunching(r)
	if err != nil {
		return nil, nil, err
	}
	if cache := r.Spec.AgentCache; cache != "" {
		if err := sandbox.MakeAgentCache(cache); err != nil {
			return nil, nil, err
		}
		l.request.Cache = &launch.Mount{Source: launch.Path(cache), Target: sandbox.AgentsPath}
	}
	if release, err = d.addRoot(l, r); err != nil {
		return nil, nil, err
	}
	if err := l.mountHome(r.Spec, d.data); err != nil {
		release()
		return nil, nil, fmt.Errorf("mount the home directory: %w", err)
	}
	return l, release, nil
}

func (d *Driver) addRoot(l *launching, r record) (release func(), _ error) {
	if r.Root.Host != nil {
		l.settings.Bounds.Hidden = append(l.settings.Bounds.Hidden, d.Hidden...)
		return func() {}, l.useHost(r.Root.Host, r.Spec, generation{d.folderOf(r.Name), r.Generation})
	}
	image, err := d.openImage(r.Mapping, r.Root)
	if err != nil {
		return nil, err
	}
	l.useImage(image, r.Root.Account)
	return image.Release, nil
}

func (l *launching) useImage(image *store.Image, account envd.Account) {
	l.request.Image = launch.Path(image.Root)
	l.settings.Account = &account
	l.settings.Directory = path.Join("/", cmp.Or(image.WorkingDir, sandbox.Workspace))
	l.settings.Environment = envd.CommandVariables(image.Env)
	// A Session would have empty ones in memory. These are the image's, all Sessions share them, and a checkpoint has them.
	l.settings.Confinement = &eipv1.Confinement{Mounts: []*eipv1.BindMount{{Source: "/run", Destination: "/run"}, {Source: "/tmp", Destination: "/tmp"}}}
}
