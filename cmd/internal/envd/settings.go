package envd

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/usertext"
	"a13n-sandbox/proto/wire"
)

const (
	variablePrefix = "A13N_ENVD_"
	// JSONVariable has the settings that no variable of their own can give.
	JSONVariable  = variablePrefix + "CONFIG_JSON"
	durationLimit = "max_operation_duration_ms"
)

// An Egress is the network that a daemon gives its Sessions.
type Egress string

// The modes. The zero value leaves Sessions the daemon's own network.
const (
	EgressDeny       Egress = "deny"
	EgressControlled Egress = "controlled"
)

// A Reach is how far a gateway's public policy goes.
type Reach string

// The reaches. The zero value is the names that have public addresses.
const (
	// ReachPublic is those addresses too, dialled without a name. It is for a daemon in the machine's own network.
	ReachPublic Reach = "public"
	// ReachOpen is all that the daemon reaches.
	ReachOpen Reach = "open"
)

// An Account is who commands run as.
type Account struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
}

// Settings are what a sandbox's daemon is launched with. A zero field leaves the daemon's default, except that it may run any program.
type Settings struct {
	DeviceID string
	// Socket is where it serves gRPC. Without one it uses stdio.
	Socket                           string
	StateDirectory, RuntimeDirectory string
	// HistoryDirectory is where it keeps steps, and HookDirectory where it puts the program that asks for one.
	HistoryDirectory, HookDirectory string

	// KeepsControl leaves it to an image's or the user's own settings whether any program may run.
	KeepsControl bool

	Account *Account
	// AnyUser lets the CLI name other accounts, and Account be one that /etc/passwd lacks. The daemon must be root.
	AnyUser bool
	// Directory is where commands start.
	Directory string
	// Environment is added to that of every command. It does not reach the daemon's own.
	Environment map[string]string
	// PublicVariables are those of the daemon's own that commands inherit under a network policy.
	PublicVariables []string

	Egress        Egress
	PrivateRanges []netip.Prefix
	Reach         Reach
	// PrivateHosts lets a policy name some. A daemon of an earlier release refuses it.
	PrivateHosts bool
	// Roots is a file with the only authorities that the gateway trusts.
	Roots string

	Confinement *eipv1.Confinement
	// Restricted leaves Sessions only the system's own files and the Confinement's mounts.
	Restricted bool

	// Expires is when the daemon ends.
	Expires time.Time
	// LongestCommand raises the daemon's bound on a command. One that is beyond the user's own bound is refused.
	LongestCommand time.Duration
	Bounds         Bounds

	AuditLog, LogLevel string
}

// Bounds are those of the daemon's settings that the user can set for a sandbox too. None of them can widen it.
type Bounds struct {
	Permissions   json.RawMessage    `json:"permissions,omitempty"`
	Limits        map[string]*uint64 `json:"limits,omitempty"`
	MaxLifetimeMs *uint64            `json:"max_lifetime_ms,omitempty"`
	// Hidden are the paths of this machine that the user hides from every Session. Whoever makes the Confinement adds them.
	Hidden []string `json:"-"`

	variables []string
}

// ruleVariables can restrict methods.
var ruleVariables = []string{"PERMISSIONS", "PERMISSIONS_ALLOW", "PERMISSIONS_ASK", "PERMISSIONS_DENY"}

// UserBounds reads them from this program's environment.
func UserBounds() (Bounds, error) {
	var own struct {
		Bounds
		Confinement struct {
			Hidden []string `json:"hidden"`
		} `json:"confinement"`
	}
	// The decoder's own message may quote a value.
	if text := string(usertext.Decode([]byte(os.Getenv(JSONVariable)))); text != "" && json.Unmarshal([]byte(text), &own) != nil {
		return Bounds{}, errors.New(JSONVariable + " is not plain JSON of the daemon's settings, so its permissions and limits cannot be kept")
	}
	own.Hidden = own.Confinement.Hidden
	for _, name := range slices.Concat(ruleVariables, []string{"PERMISSIONS_ASK_TIMEOUT_MS", "MAX_LIFETIME_MS"}) {
		own.variables = append(own.variables, inherited(variablePrefix+name)...)
	}
	return own.Bounds, nil
}

// PermissionsSource returns a variable in which the user's settings restrict methods, or "" if none does.
func PermissionsSource() string {
	for _, name := range ruleVariables {
		if value := os.Getenv(variablePrefix + name); value != "" && (name != "PERMISSIONS" || value != "all") {
			return variablePrefix + name
		}
	}
	// What cannot be read may have rules.
	if own, err := UserBounds(); err != nil || own.Permissions != nil && restricts(own.Permissions) {
		return JSONVariable
	}
	return ""
}

// restricts is true of a misspelt key too, since no daemon will report it.
func restricts(permissions json.RawMessage) bool {
	var p struct {
		Mode                    string
		Allow, Ask, Deny, Rules []json.RawMessage
		AskTimeoutMs            uint64 `json:"ask_timeout_ms"`
	}
	decoder := json.NewDecoder(bytes.NewReader(permissions))
	decoder.DisallowUnknownFields()
	return decoder.Decode(&p) != nil || cmp.Or(p.Mode, "all") != "all" || len(slices.Concat(p.Allow, p.Ask, p.Deny, p.Rules)) > 0
}

// GatewayEnvironment returns those of this program's variables that tell a gateway on this machine how to get out.
func GatewayEnvironment() []string {
	return inherited("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy",
		"SSL_CERT_FILE", "SSL_CERT_DIR")
}

// CommandVariables returns, of an image's NAME=value entries, those that a command can be given. The daemon refuses its own.
func CommandVariables(entries []string) map[string]string {
	variables := map[string]string{}
	for _, entry := range entries {
		name, value, isSet := strings.Cut(entry, "=")
		if upper := strings.ToUpper(name); isSet && name != "" && utf8.ValidString(entry) && !strings.HasPrefix(upper, variablePrefix) && !strings.HasPrefix(upper, "EIP_") {
			variables[name] = value
		}
	}
	return variables
}

func inherited(names ...string) (env []string) {
	for _, name := range names {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// Variables returns all of s as NAME=value.
func (s Settings) Variables() ([]string, error) {
	settings, err := s.JSON()
	if err != nil || string(settings) == "{}" {
		return s.PlainVariables(), err
	}
	return append(s.PlainVariables(), JSONVariable+"="+string(settings)), nil
}

// PlainVariables returns all of s but its JSON. They override an image's own, which JSON would not.
func (s Settings) PlainVariables() []string {
	env := slices.Clone(s.Bounds.variables)
	set := func(name, value string) {
		if value != "" {
			env = append(env, variablePrefix+name+"="+value)
		}
	}
	if !s.KeepsControl {
		set("FULL_CONTROL", "true")
	}
	set("DEVICE_ID", s.DeviceID)
	if s.Socket != "" {
		set("TRANSPORT", "grpc")
		set("GRPC_SOCKET", s.Socket)
		if s.Bounds.Permissions != nil || len(s.Bounds.variables) > 0 {
			set("APPROVAL_BY_HOSTS", "true") // only the user's own programs reach that socket
		}
	} else {
		set("TRANSPORT", "stdio")
	}
	set("STATE_DIR", s.StateDirectory)
	set("RUNTIME_DIR", s.RuntimeDirectory)
	set("HISTORY_DIR", s.HistoryDirectory)
	set("HISTORY_HOOK_DIR", s.HookDirectory)
	if s.Account != nil {
		set("EXECUTION_UID", fmt.Sprint(s.Account.UID))
		set("EXECUTION_GID", fmt.Sprint(s.Account.GID))
	}
	if s.AnyUser {
		set("ALLOW_ANY_USER", "true")
	}
	set("DEFAULT_WORKING_DIRECTORY", s.Directory)
	set("PUBLIC_VARIABLES", strings.Join(s.PublicVariables, ","))
	if set("EGRESS_MODE", string(s.Egress)); s.Egress == EgressControlled {
		var ranges []string
		for _, prefix := range s.PrivateRanges {
			ranges = append(ranges, prefix.String())
		}
		// Set even if empty, or an image's own would hold.
		env = append(env, variablePrefix+"EGRESS_PRIVATE_RANGES="+strings.Join(ranges, ","))
	}
	if s.PrivateHosts {
		set("EGRESS_PRIVATE_HOSTS", "true")
	}
	set("EGRESS_REACH", string(s.Reach))
	if s.Roots != "" {
		// A file is no directory, so nothing is added to it.
		env = append(env, "SSL_CERT_FILE="+s.Roots, "SSL_CERT_DIR="+s.Roots)
	}
	if !s.Expires.IsZero() {
		set("EXPIRES_AT", s.Expires.UTC().Format(time.RFC3339Nano))
	}
	set("AUDIT_LOG", s.AuditLog)
	set("LOG_LEVEL", s.LogLevel)
	return env
}

// JSON returns the value of [JSONVariable], which can also be a file for --config.
func (s Settings) JSON() ([]byte, error) {
	settings := struct {
		Bounds
		Environment map[string]string `json:"environment,omitempty"`
		Sandbox     map[string]string `json:"sandbox,omitempty"`
		Confinement json.RawMessage   `json:"confinement,omitempty"`
	}{Bounds: s.Bounds, Environment: s.Environment}
	if own := s.Bounds.Limits[durationLimit]; own != nil {
		if err := CheckTimeout(s.LongestCommand, *own); err != nil {
			return nil, err
		}
	} else if s.LongestCommand > DefaultDuration {
		settings.Limits = map[string]*uint64{}
		maps.Copy(settings.Limits, s.Bounds.Limits)
		settings.Limits[durationLimit] = new(uint64(s.LongestCommand.Milliseconds()))
	}
	if s.Restricted {
		settings.Sandbox = map[string]string{"mode": "restricted"}
	}
	if s.Confinement != nil {
		settings.Confinement = wire.AppendJSON(nil, wire.Newest, s.Confinement)
	}
	return json.Marshal(settings)
}
