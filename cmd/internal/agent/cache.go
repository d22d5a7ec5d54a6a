package agent

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/nofollow"
)

// The cache has a folder for each root, and a sandbox sees only that of its own: what an image has installed,
// it may have tampered with, and may fit no other C library.
//
//	agents/v1/ROOT/PACKAGE/current   a link to the release in use
//	                       RELEASE/  bin/PROGRAM, and what that needs
//	                       outdated  is there if the user has asked for an update
const (
	cacheName    = "agents/v1"
	currentName  = "current"
	outdatedName = "outdated"
)

// ShowCache lets the sandbox of spec, which has its root, see the agents that were installed for that root.
func ShowCache(spec *sandbox.Spec) (err error) {
	spec.AgentCache, err = cacheOf(*spec, "")
	return err
}

// cacheOf returns the folder for the root of spec. where tells the machine, unless that is this one.
func cacheOf(spec sandbox.Spec, where string) (string, error) {
	data, err := hostpath.Data()
	if err != nil {
		return "", err
	}
	root := "image " + spec.Image
	if spec.Image == "" {
		if root = "preset " + spec.Preset; spec.Preset == "" || slices.Contains(preset.Names(), spec.Preset) {
			root = "built-in presets"
		}
	}
	return filepath.Join(data, cacheName, sandbox.SafeName(root+where)), nil
}

// A shelf has the releases of one package in one root's cache.
type shelf struct{ cache, name string }

func (p *Profile) shelfIn(cache string) shelf {
	return shelf{cache, sandbox.SafeName(cmp.Or(p.Install.NPM, p.Program+" "+p.Install.Script))}
}

func (s shelf) path(name string) string { return filepath.Join(s.cache, s.name, name) }

// current returns the name of the release in use, or "".
func (s shelf) current() string {
	release, _ := nofollow.Current.Readlink(s.path(currentName))
	return release
}

func (s shelf) needsRelease() bool {
	_, notOutdated := os.Lstat(s.path(outdatedName))
	return s.current() == "" || notOutdated == nil
}

// stock has fill make a release in an empty directory, if one is needed. A kill leaves the old release or the new.
// The old one stays until the next, for the agents that still run from it.
func (s shelf) stock(ctx context.Context, manager *sandbox.Manager, fill func(directory string) error) error {
	if !s.needsRelease() {
		return nil
	}
	waiting := sync.OnceFunc(func() { report(ctx, "Waiting for another run, which is installing the same") })
	unlock, err := manager.Lock(sandbox.Observe(ctx, sandbox.Observer{Wait: func(string) { waiting() }}), s.path(""))
	if err != nil {
		return err
	}
	defer unlock()
	if !s.needsRelease() {
		return nil
	}
	release := time.Now().UTC().Format("20060102-") + sandbox.RandomWord()
	defer s.keepOnly(s.current())
	if err := cmp.Or(sandbox.MakeAgentCache(s.cache), makePublic(s.path("")), makePublic(s.path(release))); err != nil {
		return err
	}
	if err := fill(s.path(release)); err != nil {
		return err
	}
	link := s.path(release + ".link")
	if err := cmp.Or(nofollow.Current.Symlink(release, link), nofollow.Current.Rename(link, s.path(currentName))); err != nil {
		return err
	}
	return os.RemoveAll(s.path(outdatedName))
}

// keepOnly removes all but the current release and one more. What it cannot is tried again with the next.
func (s shelf) keepOnly(release string) {
	entries, _ := os.ReadDir(s.path(""))
	for _, entry := range entries {
		if !slices.Contains([]string{currentName, outdatedName, s.current(), release}, entry.Name()) {
			_ = os.RemoveAll(s.path(entry.Name()))
		}
	}
}

// makePublic makes a directory that a sandbox's account can enter, whatever the umask.
func makePublic(directory string) error {
	return cmp.Or(os.MkdirAll(directory, 0o755), os.Chmod(directory, 0o755))
}

// shelves returns those that have a release of the agent.
func (p *Profile) shelves() (shelves []shelf) {
	data, err := hostpath.Data()
	if err != nil {
		return nil
	}
	roots, _ := os.ReadDir(filepath.Join(data, cacheName))
	for _, root := range roots {
		if s := p.shelfIn(filepath.Join(data, cacheName, root.Name())); s.current() != "" {
			shelves = append(shelves, s)
		}
	}
	return shelves
}

// IsCached reports whether the cache has the agent, for any root.
func (p *Profile) IsCached() bool { return p.shelves() != nil }

// Outdate has the agent installed anew at its next start from the cache.
func (p *Profile) Outdate() error {
	for _, s := range p.shelves() {
		if err := os.WriteFile(s.path(outdatedName), nil, 0o644); err != nil {
			return fmt.Errorf("mark %s for an update: %w", p.Name, err)
		}
	}
	return nil
}
