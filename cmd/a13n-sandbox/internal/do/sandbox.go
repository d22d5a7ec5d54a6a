package do

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"
	"unicode/utf8"

	"a13n-sandbox/cmd/a13n-sandbox/internal/envd"
	"a13n-sandbox/cmd/a13n-sandbox/internal/payload"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A sandbox is what the flags come to. Nothing of it exists until run.
type sandbox struct {
	*flags
	*layout
	account account
	policy  *eipv1.EgressPolicy // nil for no network
	files   *payload.Payload    // nil for none
	export  *destination        // nil for none, and until run
	// temporary is the directory in which to make the run's own.
	temporary string
}

func (f *flags) sandbox() (_ *sandbox, err error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("do confines commands with Linux's namespaces: here, use exec with a container")
	}
	s := &sandbox{flags: f, temporary: resolveDirectory(os.TempDir())}
	if s.temporary == "" {
		return nil, fmt.Errorf("TMPDIR, which is %q, is no directory", os.TempDir())
	}
	if err := cmp.Or(f.command.Check(), f.settleFiles()); err != nil {
		return nil, err
	}
	if s.account, err = chooseAccount(f.user); err != nil {
		return nil, err
	}
	if s.policy, err = f.egress.Policy(); err != nil {
		return nil, err
	}
	archives := f.importTar != "" || f.exportTar != ""
	w := wish{
		payload: f.payloads != nil, write: f.write || archives, archives: archives, workdir: f.workdir,
		rootless: os.Geteuid() != 0, current: resolveDirectory("."),
		// TMPDIR has other runs' payloads.
		homes:    append(findHomes(), s.temporary),
		canEnter: s.account.canEnter, resolve: resolveDirectory,
	}
	if w.rootless {
		w.canEnter = func(directory string) bool { return resolveDirectory(directory) != "" }
	}
	for _, text := range f.mounts {
		mount, err := parseMount(text, w.current)
		if err != nil {
			return nil, fmt.Errorf("--mount %s: %w", text, err)
		}
		w.mounts = append(w.mounts, mount)
	}
	if s.layout, err = decide(w); err != nil {
		return nil, err
	}
	if w.payload {
		s.files, err = payload.Survey(cmp.Or(w.current, "."), f.payloads)
	}
	return s, err
}

// settleFiles turns --sync-tar into the other two.
func (f *flags) settleFiles() (err error) {
	if f.audit != "" && f.audit != "-" {
		if f.audit, err = filepath.Abs(f.audit); err != nil {
			return fmt.Errorf("--audit: %w", err)
		}
	}
	if f.syncTar == "" {
		return nil
	}
	if f.importTar != "" || f.exportTar != "" {
		return errors.New("--sync-tar is --import-tar and --export-tar in one: give it alone")
	}
	f.exportTar = f.syncTar
	if _, err := os.Stat(f.syncTar); !errors.Is(err, os.ErrNotExist) {
		f.importTar = f.syncTar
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
func (s *sandbox) daemonEnvironment(stagedPayload string) ([]string, error) {
	confinement := &eipv1.Confinement{ReadOnlyRoot: true, Hidden: s.hidden, Overlays: s.overlays, Mounts: s.layout.mounts, Limits: &s.limits}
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
	limits := map[string]uint64{"max_operation_duration_ms": max(s.limits.GetWallTimeMs(), uint64((24 * time.Hour).Milliseconds()))}
	settings, err := json.Marshal(struct {
		Execution   account           `json:"execution"`
		Limits      map[string]uint64 `json:"limits"`
		Confinement json.RawMessage   `json:"confinement"`
	}{s.account, limits, wire.AppendJSON(nil, wire.Newest, confinement)})
	if err != nil {
		return nil, err
	}
	env, network := envd.Environment(), "deny"
	if s.policy != nil {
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
