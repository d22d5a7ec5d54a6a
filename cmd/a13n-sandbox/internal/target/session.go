package target

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	// closePatience covers the ten seconds that a daemon may take to close a Session.
	closePatience = 12 * time.Second
	// partingPatience is what is left of that once the user has given up.
	partingPatience = time.Second
)

// Options say what a command needs of its target.
type Options struct {
	// RequiredMethods are those that a new Session must offer.
	RequiredMethods []string
	// Extensions refuses a daemon that has none.
	Extensions bool
	// Commands says that the work runs some, which could use a named sandbox's secrets.
	Commands bool
	// Step, unless it is empty, labels the one that a named sandbox makes of what the work changes.
	Step string
	// AfterStep, unless it is nil, is called once that step has been made.
	AfterStep func(*sandbox.Sandbox, *client.Session)
	// Egress is the policy of a new Session, or nil.
	Egress *eipv1.EgressPolicy
	// Timeout is that of the command to be run, or zero.
	Timeout time.Duration
	// Keep, if set, tells from the work's error whether to leave a new Session open.
	Keep func(error) bool
}

// Joins reports whether the flags name a Session that is already open.
func (f *Flags) Joins() bool { return f.session != "" || f.Named() }

// Shared reports whether other processes can reach the target's Sessions.
func (f *Flags) Shared() bool { return f.Redials() || f.Named() }

// Redials reports whether a lost connection is made again by the next call.
func (f *Flags) Redials() bool { return f.remote.url != "" }

// InSession runs work in the Session that the flags name, or else in a new one
// that it closes afterwards. If ctx ends, its cause is the error.
func (f *Flags) InSession(ctx context.Context, options Options, work func(*client.Session) error) (err error) {
	defer func() {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	if f.Named() {
		return f.inNamed(ctx, options, work)
	}
	if f.user != "" {
		return errors.New("--user is for a named sandbox: any other daemon runs commands as the account that it was started with")
	}
	if f.Joins() && (f.local || f.via != "") {
		return errors.New("--session needs --url: the daemon behind --via or --local serves one process, and ends with it")
	}
	if f.Joins() && options.Egress != nil {
		return errors.New("--allow-host and --secret are for a new Session: the one that --session names has its policy")
	}
	dropSecrets(options.Egress)
	sandbox, err := f.connect(ctx, envd.LocalNeeds{Timeout: options.Timeout, Egress: options.Egress != nil})
	if err != nil {
		return err
	}
	defer func() {
		switch closeErr := sandbox.Close(); {
		case closeErr == nil, errors.Is(err, client.ErrDisconnected): // which has the same cause
		case err == nil:
			err = closeErr
		default:
			exit.Complain(closeErr)
		}
	}()
	if err := envd.CheckTimeout(options.Timeout, sandbox.Descriptor().GetLimits().GetMaxOperationDurationMs()); err != nil {
		return err
	}
	switch server := sandbox.Server(); {
	case options.Extensions && !sandbox.Dialect().Extensions:
		return fmt.Errorf("this needs a13n-envd's extensions to EIP, which %s %s does not offer", server.GetName(), server.GetVersion())
	case f.Joins():
		return f.inJoined(ctx, sandbox, work)
	}
	configuration := new(eipv1.SessionConfiguration)
	netpolicy.Apply(options.Egress, sandbox.Device, configuration)
	session, err := sandbox.OpenSession(ctx, client.SessionOptions{Configuration: configuration, RequiredMethods: options.RequiredMethods})
	if err != nil {
		return fmt.Errorf("open a Session: %w", err)
	}
	if err = work(session); options.Keep == nil || !options.Keep(err) {
		closeSession(ctx, session)
	}
	return err
}

// dropSecrets keeps the policy's secrets from a daemon that this program starts, whose commands would inherit them.
func dropSecrets(policy *eipv1.EgressPolicy) {
	for _, secret := range policy.GetSecrets() {
		_, _ = os.Unsetenv(secret.GetEnv()), os.Unsetenv(secret.GetEnv()+"_FILE") // never fails on Unix
	}
}

// closeSession is for a daemon that outlives the connection. One that does not ends the Session anyway.
func closeSession(ctx context.Context, session *client.Session) {
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), closePatience)
	defer cancel()
	if ctx.Err() != nil {
		time.AfterFunc(partingPatience, cancel)
	}
	_ = session.Close(closing) // failing that, it idles out
}
