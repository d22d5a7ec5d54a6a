// Package target turns a command line's choice of sandbox into a connection to its daemon.
package target

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"runtime"

	"github.com/spf13/pflag"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Flags name a target. There is no default, so that nothing runs on this machine by accident.
type Flags struct {
	via     string
	local   bool
	remote  remote
	session string
	// name is that of a named sandbox, or nil.
	name *string
	user string
}

// Register adds the flags to a command.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.via, "via", "", "reach the sandbox through a `command` that speaks EIP on stdio")
	flags.BoolVar(&f.local, "local", false, "start a daemon on this machine, with NO CONTAINMENT")
	f.remote.register(flags)
}

// RegisterURL adds only the flags of a daemon that is running.
func (f *Flags) RegisterURL(flags *pflag.FlagSet) { f.remote.register(flags) }

// Dial reaches a target that is no named sandbox, and opens no Session.
func (f *Flags) Dial(ctx context.Context) (*Target, error) { return f.connect(ctx, envd.LocalNeeds{}) }

// RegisterSession adds --sandbox and --session, for a command that can work in a Session that is open.
func (f *Flags) RegisterSession(flags *pflag.FlagSet) {
	flags.Func("sandbox", "use the sandbox with this `name`, even one that starts with a dash", func(name string) error {
		f.Name(name)
		return nil
	})
	flags.Func("session", "join the open Session with this `ID`, instead of opening one", func(id string) error {
		if f.session = id; id == "" {
			// As after a "session open" that failed. A new Session would lack that one's policy.
			return errors.New("the ID is empty")
		}
		return nil
	})
}

// RegisterUser adds --user.
func (f *Flags) RegisterUser(flags *pflag.FlagSet) {
	flags.StringVarP(&f.user, "user", "u", "", "act as `NAME[:GROUP]` of a named sandbox, by name or number")
}

// User is the value of --user.
func (f *Flags) User() string { return f.user }

// A Target is a connected daemon.
type Target struct {
	*client.Device
	// Close disconnects. A daemon that was started for this ends its Sessions, and is waited for.
	Close func() error
}

// connect reaches the target that the flags name. ctx bounds only that.
func (f *Flags) connect(ctx context.Context, needs envd.LocalNeeds) (*Target, error) {
	switch {
	case f.local && f.via != "", f.remote.url != "" && (f.local || f.via != ""):
		return nil, errors.New("--via, --url and --local are different targets: choose one")
	case f.remote.url != "":
		return greet(func(options client.Options) (*Target, error) { return f.remote.connect(ctx, options) })
	case f.remote != remote{}:
		return nil, errors.New("--token-file, --ca-file and --allow-plaintext need --url")
	case f.local:
		return greet(func(options client.Options) (*Target, error) { return connectLocal(ctx, needs, options) })
	case f.via != "":
		return greet(func(options client.Options) (*Target, error) { return connectVia(ctx, f.via, options) })
	default:
		return nil, errors.New("name a target: a sandbox that create made, --via 'docker run --rm -i a13n-sandbox:local', --url https://HOST:PORT, or --local for this machine with no containment")
	}
}

// greet asks for everything. A daemon that refuses is asked for plain EIP, on a
// new connection since it may have hung up.
func greet(connect func(client.Options) (*Target, error)) (*Target, error) {
	sandbox, err := connect(envd.Newest)
	switch wire.TypeOf(err) {
	case eipv1.ErrorType_INVALID_PARAMS, eipv1.ErrorType_INVALID_REQUEST, eipv1.ErrorType_PROTOCOL_INCOMPATIBLE:
		return connect(client.Options{})
	default:
		return sandbox, err
	}
}

func connectLocal(ctx context.Context, needs envd.LocalNeeds, options client.Options) (*Target, error) {
	if runtime.GOOS != "linux" {
		return nil, errors.New("--local needs a13n-envd, which runs only on Linux: here, use a named sandbox (a13n-sandbox create)")
	}
	device, remove, err := envd.StartLocal(ctx, needs, options)
	return &Target{device, remove}, err
}

func connectVia(ctx context.Context, command string, options client.Options) (*Target, error) {
	words, err := splitWords(command)
	if err != nil {
		return nil, fmt.Errorf("--via: %w", err)
	}
	device, err := envd.Start(ctx, exec.Command(words[0], words[1:]...), options)
	if err != nil {
		return nil, err
	}
	return &Target{device, device.Close}, nil
}
