package do

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/envd"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/usertext"
	"a13n-sandbox/proto/wire"
)

const (
	settingsVariable = "A13N_ENVD_CONFIG_JSON"
	durationLimit    = "max_operation_duration_ms"
)

// bounds are those of the daemon's settings that the user can set for a sandbox too. None of them can widen it.
type bounds struct {
	Permissions   json.RawMessage    `json:"permissions,omitempty"`
	Limits        map[string]*uint64 `json:"limits"`
	MaxLifetimeMs *uint64            `json:"max_lifetime_ms,omitempty"`
}

// boundVariables are the same as variables.
var boundVariables = []string{"A13N_ENVD_PERMISSIONS", "A13N_ENVD_PERMISSIONS_ALLOW", "A13N_ENVD_PERMISSIONS_DENY", "A13N_ENVD_MAX_LIFETIME_MS"}

// readUsersSettings returns the user's bounds, and the paths that they hide from every Session.
func readUsersSettings() (_ bounds, hidden []string, _ error) {
	var own struct {
		bounds
		Confinement struct {
			Hidden []string `json:"hidden"`
		} `json:"confinement"`
	}
	if text := string(usertext.Decode([]byte(os.Getenv(settingsVariable)))); text != "" {
		// The decoder's own message may quote a value.
		if json.Unmarshal([]byte(text), &own) != nil {
			return bounds{}, nil, errors.New(settingsVariable + " is not plain JSON of the daemon's settings, so its permissions and limits cannot be kept")
		}
	}
	for _, path := range own.Confinement.Hidden {
		if resolved, err := followLinks(path); err == nil {
			path = resolved
		}
		hidden = append(hidden, path)
	}
	return own.bounds, hidden, nil
}

// allow raises the daemon's bound on a command to fit a timeout, unless the user has set that bound.
func (b *bounds) allow(timeout time.Duration) error {
	if own := b.Limits[durationLimit]; own != nil {
		return envd.CheckTimeout(timeout, *own)
	}
	limits := map[string]*uint64{}
	maps.Copy(limits, b.Limits)
	limits[durationLimit] = new(uint64(max(timeout, envd.DefaultDuration).Milliseconds()))
	b.Limits = limits
	return nil
}

// daemonSettings returns the JSON that a13n-envd is started with.
func (s *Sandbox) daemonSettings(stagedPayload string, masks []*eipv1.Mask) ([]byte, error) {
	confinement := &eipv1.Confinement{
		ReadOnlyRoot: !s.Narrow, Hidden: s.neededHidden(), Overlays: s.overlays, Mounts: s.layout.mounts, Limits: &s.Limits,
		IsolateSockets: true, Masks: masks,
	}
	if s.files != nil {
		confinement.Mounts = append(slices.Clone(confinement.Mounts), &eipv1.BindMount{Source: stagedPayload, Destination: payloadDirectory, ReadOnly: true})
	}
	paths := slices.Concat(confinement.GetHidden(), s.overlays, s.maskedPaths(), []string{s.directory})
	for _, mount := range confinement.GetMounts() {
		paths = append(paths, mount.GetSource(), mount.GetDestination())
	}
	if i := slices.IndexFunc(paths, func(path string) bool { return !utf8.ValidString(path) }); i >= 0 {
		return nil, fmt.Errorf("%q is not UTF-8, and so cannot be named to the daemon", paths[i])
	}
	var sandbox map[string]string
	if s.Narrow {
		sandbox = map[string]string{"mode": "restricted"}
	}
	return json.Marshal(struct {
		bounds
		Execution   account           `json:"execution"`
		Sandbox     map[string]string `json:"sandbox,omitempty"`
		Confinement json.RawMessage   `json:"confinement"`
	}{s.bounds, s.account, sandbox, wire.AppendJSON(nil, wire.Newest, confinement)})
}

// daemonEnvironment returns the other settings. No value of --secret is in it, and of --env only PATH.
func (s *Sandbox) daemonEnvironment() []string {
	env, network := envd.Environment(boundVariables...), "deny"
	if s.Policy != nil {
		// These are for the gateway. Commands inherit none of them.
		env, network = append(env, envd.Environment("HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR",
			"A13N_ENVD_EGRESS_PRIVATE_RANGES", "A13N_ENVD_EGRESS_INTERCEPT_ALL")...), "controlled"
	}
	if s.audit != "" {
		env = append(env, "A13N_ENVD_AUDIT_LOG="+s.audit)
	}
	return append(env,
		"PATH="+s.searchPath,
		"A13N_ENVD_EGRESS_MODE="+network,
		"A13N_ENVD_DEFAULT_WORKING_DIRECTORY="+s.directory,
		"A13N_ENVD_FULL_CONTROL=true",
		"A13N_ENVD_DEVICE_ID=do",
		"A13N_ENVD_LOG_LEVEL=error",
	)
}
