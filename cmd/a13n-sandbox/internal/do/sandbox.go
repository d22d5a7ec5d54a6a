package do

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"a13n-sandbox/cmd/internal/payload"
	"a13n-sandbox/cmd/internal/workspace"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Sandbox is what Options come to. Nothing of it exists until Run or Start, of which it serves one.
type Sandbox struct {
	*Options
	*layout
	wish    wish
	account account
	bounds  bounds
	masks   []*eipv1.Mask
	// tools are the paths that are shown as the user's tools.
	tools []string
	// searchPath is where the command's program is looked up.
	searchPath string
	// furnishings are texts by name, for the sandbox's directory furniture.
	furnishings map[string]string
	furniture   string

	files  *payload.Payload // nil for none
	export *destination     // nil for none, and until run
}

// New checks the options against this machine.
func New(ctx context.Context, o *Options) (_ *Sandbox, err error) {
	s := &Sandbox{Options: o, furnishings: map[string]string{}}
	if err := cmp.Or(o.Command.Check(), o.settleFiles(), workspace.CheckInclude(o.Include)); err != nil {
		return nil, err
	}
	if s.account, err = chooseAccount(o.user); err != nil {
		return nil, err
	}
	policy, err := o.egress.Policy()
	if err != nil {
		return nil, err
	}
	o.Policy = cmp.Or(policy, o.Policy)
	if s.wish, err = o.wish(s.account); err != nil {
		return nil, err
	}
	if s.bounds, s.wish.withheld, err = readUsersSettings(); err != nil {
		return nil, err
	}
	if err := s.bounds.allow(time.Duration(o.Limits.GetWallTimeMs()) * time.Millisecond); err != nil {
		return nil, err
	}
	if o.Narrow {
		s.layout, err = decideNarrow(s.wish, o.Folders)
	} else {
		s.layout, err = decide(s.wish)
	}
	if err != nil {
		return nil, err
	}
	return s, s.fill(ctx)
}

// fill adds to the layout what depends on the content of the user's folders.
func (s *Sandbox) fill(ctx context.Context) (err error) {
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
	var variables map[string]string
	if s.tools, variables, err = s.showTools(found); err != nil {
		return err
	}
	if err := s.mask(found); err != nil {
		return err
	}
	return s.settleEnvironment(ctx, variables)
}

func (o *Options) wish(as account) (wish, error) {
	archives := o.importTar != "" || o.exportTar != ""
	w := wish{
		payload: o.Payloads != nil, write: o.Write || archives, archives: archives, workdir: o.Workdir,
		rootless: os.Geteuid() != 0, current: resolveDirectory(cmp.Or(o.Current, ".")), temporary: resolveDirectory(os.TempDir()),
		storage: findStorage(), canEnter: as.canEnter, resolve: resolveDirectory,
	}
	if w.temporary == "" {
		return w, fmt.Errorf("TMPDIR, which is %q, is no directory", os.TempDir())
	}
	if w.homes = findHomes(w.current); w.rootless {
		w.canEnter = canEnterAsCaller
	}
	for _, text := range o.mounts {
		mount, err := parseMount(text, w.current)
		if err != nil {
			return w, fmt.Errorf("--mount %s: %w", text, err)
		}
		w.mounts = append(w.mounts, mount)
	}
	return w, nil
}

// settleFiles turns --sync-tar into the other two.
func (o *Options) settleFiles() (err error) {
	if o.audit != "" && o.audit != "-" {
		if o.audit, err = filepath.Abs(o.audit); err != nil {
			return fmt.Errorf("--audit: %w", err)
		}
	}
	if o.syncTar == "" {
		return nil
	}
	if o.importTar != "" || o.exportTar != "" {
		return errors.New("--sync-tar is --import-tar and --export-tar in one: give it alone")
	}
	o.exportTar = o.syncTar
	if _, err := os.Stat(o.syncTar); !errors.Is(err, os.ErrNotExist) {
		o.importTar = o.syncTar
	}
	return nil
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
