package mcpserver

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/hostfs"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/cmd/internal/engine"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/image/store"
)

// guard keeps from the agent what the server itself runs and reads. With any of
// that in a writable folder, a copy and one more call would run code on this machine.
func (p *policy) guard() error {
	for _, secret := range p.Secrets {
		if file := absolute(os.Getenv(secret.Name + "_FILE")); file != "" && (p.folders.Shows(file) || p.folders.CanChange(file)) {
			return fmt.Errorf("--secret %s: the agent could read or replace %q: move it out of the offered folders", secret.Name, file)
		}
	}
	if p.opensMachine() {
		return nil
	}
	if err := p.prunePath(); err != nil {
		return err
	}
	for _, own := range ownFiles() {
		if path := absolute(own.path); path != "" && p.folders.CanChange(path) {
			return fmt.Errorf("the agent could change %s, %q, and so run commands on this machine: move it, or offer its folder with --read-only-folder", own.what, path)
		}
	}
	return nil
}

// opensMachine reports whether the operator has let the agent act as the user anyway.
func (p *policy) opensMachine() bool {
	return slices.Contains(p.routes, route.LinuxCompatibility) || slices.Contains(p.routes, route.ProjectReproducibility) ||
		slices.ContainsFunc(p.folders, func(f *hostfs.Folder) bool { return f.Writable && hostfs.HoldsHome(f.Path) })
}

// prunePath is for the likes of .venv/bin. It changes the variable, since an engine looks up programs of its own.
func (p *policy) prunePath() error {
	var kept []string
	for _, directory := range filepath.SplitList(os.Getenv("PATH")) {
		if p.folders.CanChange(absolute(cmp.Or(directory, "."))) {
			exit.Complain(fmt.Errorf("%q is left out of PATH, since the agent can write there", directory))
		} else {
			kept = append(kept, directory)
		}
	}
	return os.Setenv("PATH", strings.Join(kept, string(filepath.ListSeparator)))
}

type ownFile struct{ what, path string }

// ownFiles has no path for what cannot be found: its use will say why.
func ownFiles() []ownFile {
	self, _ := os.Executable()
	daemon, _ := envd.Find()
	state, _ := hostpath.State()
	data, _ := hostpath.Data()
	files := []ownFile{
		{"this program", self},
		{"the daemon", daemon},
		{"your configuration", userconfig.Path()},
		{"Docker's configuration", cmp.Or(os.Getenv("DOCKER_CONFIG"), hostpath.Home()+"/.docker")},
		{"Podman's configuration", os.Getenv("CONTAINERS_CONF")},
		{"the records of sandboxes", state},
		{"the images and the native sandboxes", data},
		{"TMPDIR", os.TempDir()},
	}
	config, _ := userconfig.Load()
	if base, err := store.Parse(config.BaseImage); err == nil && filepath.IsAbs(base.Location) {
		files = append(files, ownFile{"the base image of presets", base.Location})
	}
	if found, err := engine.Find(config.Engine); err == nil {
		return append(files, ownFile{"the container engine", found.Program})
	} else if strings.Contains(filepath.ToSlash(config.Engine), "/") { // the agent could supply it
		return append(files, ownFile{"the container engine", config.Engine})
	}
	return files
}

// absolute keeps an empty path empty.
func absolute(path string) string {
	if path == "" {
		return ""
	}
	return hostpath.Rooted(path)
}
