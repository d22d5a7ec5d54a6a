package do

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
	"unicode/utf8"

	"a13n-sandbox/cmd/a13n-sandbox/internal/envd"
	"a13n-sandbox/cmd/a13n-sandbox/internal/payload"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Sandbox is what Options come to. Nothing of it exists until Run or Start, of which it serves one.
type Sandbox struct {
	*Options
	*layout
	account account
	files   *payload.Payload // nil for none
	export  *destination     // nil for none, and until run
	// temporary is the directory in which to make the run's own.
	temporary string
}

// New checks the options against this machine.
func New(o *Options) (_ *Sandbox, err error) {
	s := &Sandbox{Options: o, temporary: resolveDirectory(os.TempDir())}
	if s.temporary == "" {
		return nil, fmt.Errorf("TMPDIR, which is %q, is no directory", os.TempDir())
	}
	if err := cmp.Or(o.Command.Check(), o.settleFiles()); err != nil {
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
	archives := o.importTar != "" || o.exportTar != ""
	w := wish{
		payload: o.Payloads != nil, write: o.Write || archives, archives: archives, workdir: o.Workdir,
		rootless: os.Geteuid() != 0, current: resolveDirectory(cmp.Or(o.Current, ".")),
		// TMPDIR has other runs' payloads.
		homes:    append(findHomes(), s.temporary),
		canEnter: s.account.canEnter, resolve: resolveDirectory,
	}
	if w.rootless {
		w.canEnter = func(directory string) bool { return resolveDirectory(directory) != "" }
	}
	for _, text := range o.mounts {
		mount, err := parseMount(text, w.current)
		if err != nil {
			return nil, fmt.Errorf("--mount %s: %w", text, err)
		}
		w.mounts = append(w.mounts, mount)
	}
	if o.Narrow {
		s.layout, err = decideNarrow(w, o.Folders)
	} else {
		s.layout, err = decide(w)
	}
	if err != nil {
		return nil, err
	}
	if w.payload {
		s.files, err = payload.Survey(context.Background(), cmp.Or(w.current, "."), o.Payloads, payload.Options{ByAgent: o.Narrow})
	}
	return s, err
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

// daemonEnvironment returns all that a13n-envd is started with. No value of --env or --secret is in it.
func (s *Sandbox) daemonEnvironment(stagedPayload string) ([]string, error) {
	confinement := &eipv1.Confinement{ReadOnlyRoot: !s.Narrow, Hidden: s.hidden, Overlays: s.overlays, Mounts: s.layout.mounts, Limits: &s.Limits}
	if s.files != nil {
		confinement.Mounts = append(slices.Clone(confinement.Mounts), &eipv1.BindMount{Source: stagedPayload, Destination: workspace, ReadOnly: true})
	}
	paths := slices.Concat(s.hidden, s.overlays, []string{s.directory})
	for _, mount := range confinement.GetMounts() {
		paths = append(paths, mount.GetSource(), mount.GetDestination())
	}
	if i := slices.IndexFunc(paths, func(path string) bool { return !utf8.ValidString(path) }); i >= 0 {
		return nil, fmt.Errorf("%q is not UTF-8, and so cannot be named to the daemon", paths[i])
	}
	// The daemon's own bound on a command, a day, must not cut a longer --timeout short.
	limits := map[string]uint64{"max_operation_duration_ms": max(s.Limits.GetWallTimeMs(), uint64((24 * time.Hour).Milliseconds()))}
	var sandbox map[string]string
	if s.Narrow {
		sandbox = map[string]string{"mode": "restricted"}
	}
	settings, err := json.Marshal(struct {
		Execution   account           `json:"execution"`
		Limits      map[string]uint64 `json:"limits"`
		Sandbox     map[string]string `json:"sandbox,omitempty"`
		Confinement json.RawMessage   `json:"confinement"`
	}{s.account, limits, sandbox, wire.AppendJSON(nil, wire.Newest, confinement)})
	if err != nil {
		return nil, err
	}
	env, network := envd.Environment(), "deny"
	if s.Policy != nil {
		// These are for the gateway. Commands inherit none of them.
		env, network = envd.Environment("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR",
			"A13N_ENVD_EGRESS_PRIVATE_RANGES", "A13N_ENVD_EGRESS_INTERCEPT_ALL"), "controlled"
	}
	if s.audit != "" {
		env = append(env, "A13N_ENVD_AUDIT_LOG="+s.audit)
	}
	return append(env,
		"A13N_ENVD_CONFIG_JSON="+string(settings),
		"A13N_ENVD_EGRESS_MODE="+network,
		"A13N_ENVD_DEFAULT_WORKING_DIRECTORY="+s.directory,
		"A13N_ENVD_FULL_CONTROL=true",
		"A13N_ENVD_DEVICE_ID=do",
		"A13N_ENVD_LOG_LEVEL=error",
	), nil
}
