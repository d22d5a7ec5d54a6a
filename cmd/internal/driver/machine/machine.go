// Package machine shows one command this machine's own files, confined. It is
// a Host like any other: all that confines the command is a13n-envd's work.
package machine

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/login"
	"a13n-sandbox/cmd/internal/payload"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Driver is a [sandbox.OnceDriver].
type Driver struct{}

// Name implements sandbox.OnceDriver.
func (Driver) Name() string { return "machine" }

// A view is what a Spec comes to on this machine.
type view struct {
	sandbox.Once
	spec sandbox.Spec
	*layout
	wish    wish
	account account
	bounds  envd.Bounds
	masks   []*eipv1.Mask
	// tools are the paths that are shown as the user's tools.
	tools []string
	// shims are directories among them that get an overlay, with or without --write.
	shims []*eipv1.BindMount
	// environment lies under the command's own variables.
	environment map[string]string
	// searchPath is where the command's program is looked up.
	searchPath string
	// furnishings are texts by name, for the sandbox's directory furniture.
	furnishings map[string]string
	furniture   string

	files *payload.Payload // nil for none
	// scratchParent is where the run's own directory is made.
	scratchParent string
}

// LayOut implements sandbox.OnceDriver.
func (Driver) LayOut(ctx context.Context, spec sandbox.Spec) (_ sandbox.Layout, err error) {
	s := &view{Once: *spec.Once, spec: spec, furnishings: map[string]string{}}
	if err := workspace.CheckInclude(s.Include); err != nil {
		return nil, err
	}
	if s.Audit != "" && s.Audit != "-" {
		if s.Audit, err = filepath.Abs(s.Audit); err != nil {
			return nil, fmt.Errorf("--audit: %w", err)
		}
	}
	if s.account, err = chooseAccount(s.User); err != nil {
		return nil, err
	}
	if s.bounds, err = envd.UserBounds(); err != nil {
		return nil, err
	}
	if s.wish, err = s.makeWish(); err != nil {
		return nil, err
	}
	if s.Narrow {
		s.layout, err = decideNarrow(s.wish, s.Folders)
	} else {
		s.layout, err = decide(s.wish)
	}
	if err != nil {
		return nil, err
	}
	return s, s.fill(ctx)
}

// fill adds to the layout what depends on the content of the user's folders.
func (s *view) fill(ctx context.Context) (err error) {
	if s.payload {
		s.files, err = payload.Survey(ctx, cmp.Or(s.wish.current, "."), s.Payloads, payload.Options{Include: s.Include, ByAgent: s.Narrow})
		if err != nil {
			return err
		}
		s.noteLeftOut(s.files.Report())
	}
	found, err := s.surveyProjects(ctx)
	if err != nil {
		return err
	}
	variables, err := s.showTools(found)
	if err != nil {
		return err
	}
	if err := s.mask(found); err != nil {
		return err
	}
	s.settleEnvironment(ctx, variables)
	s.scratchParent, err = s.chooseScratchParent()
	return err
}

func (s *view) makeWish() (wish, error) {
	w := wish{
		payload: s.Payloads != nil, write: s.Write || s.Archives, archives: s.Archives, workdir: s.Workdir,
		rootless: os.Geteuid() != 0, current: resolveDirectory(cmp.Or(s.Directory, ".")), temporary: resolveDirectory(os.TempDir()),
		storage: findStorage(), canEnter: s.account.canEnter, resolve: resolveDirectory,
	}
	if w.temporary == "" {
		return w, fmt.Errorf("TMPDIR, which is %q, is no directory", os.TempDir())
	}
	if w.homes = hostpath.Homes(w.current); w.rootless {
		w.canEnter = canEnterAsCaller
	}
	for _, path := range s.bounds.Hidden {
		if resolved, err := hostpath.FollowOwn(path); err == nil {
			path = resolved
		}
		w.withheld = append(w.withheld, path)
	}
	// XDG_DATA_HOME may lie outside every home.
	if logins, err := login.Directory(); err == nil && resolveDirectory(logins) != "" {
		w.withheld = append(w.withheld, resolveDirectory(logins))
	}
	for _, text := range s.Mounts {
		mount, err := parseMount(text, w.current)
		if err != nil {
			return w, fmt.Errorf("--mount %s: %w", text, err)
		}
		w.mounts = append(w.mounts, mount)
	}
	return w, nil
}

// findStorage returns where a machine keeps its other drives and the data of its services, with their links resolved.
func findStorage() (directories []string) {
	for _, directory := range []string{"/media", "/mnt", "/srv"} {
		if resolved, err := filepath.EvalSymlinks(directory); err == nil {
			directories = append(directories, resolved)
		}
	}
	return directories
}

// resolveDirectory returns a directory's absolute path without links, or "" if it cannot be entered.
func resolveDirectory(path string) string {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err == nil {
		_, err = os.Stat(path + "/.")
	}
	if err != nil {
		return ""
	}
	return path
}
