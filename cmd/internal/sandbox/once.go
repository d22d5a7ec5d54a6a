package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Once is the command of a sandbox that is deleted when that ends, and what it sees of the user's files.
type Once struct {
	// Argv starts with a bare name, or a path that may be relative to where it starts.
	Argv      []string
	Variables map[string]string
	Terminal  bool
	// Timeout and OutputBytes are zero for none.
	Timeout     time.Duration
	OutputBytes uint64
	// User is NAME or UID, with an optional :GROUP.
	User string

	// Directory stands in for this program's current one, unless it is empty.
	Directory string
	// Workdir is a path in the sandbox. A relative one starts where the command otherwise would.
	Workdir string
	// Payloads are paths in Directory, which are copied to [Workspace]. A path or link that leads outside is refused.
	Payloads []string
	// Include has the paths and patterns of credentials that the command is to have. The others are masked, or left out.
	Include []string
	// Mounts are spelled as for Docker's --mount.
	Mounts []string
	// Write lets the command change where it starts, in an overlay. Archives says that those changes are imported or exported.
	Write, Archives bool
	// Narrow shows of this machine only what programs need, the user's tools, and Folders, read-only and in place.
	// Those are absolute paths without links. Unless Directory is one, the command starts in an empty HOME and can have no payload.
	Narrow  bool
	Folders []string

	// Audit is a file for the daemon's audit log, or "-" for stderr.
	Audit string
	// Devcontainer chooses among a project's dev containers.
	Devcontainer string
}

// VariableNames lists them in order.
func (o *Once) VariableNames() []string { return slices.Sorted(maps.Keys(o.Variables)) }

// AbsoluteDirectory returns the Directory, or else this program's, if there is one by that name.
func (o *Once) AbsoluteDirectory() (string, error) {
	path := cmp.Or(o.Directory, ".")
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() {
		err = errors.New("it is no directory")
	}
	if err != nil {
		return "", fmt.Errorf("cannot start in %q: %w", path, err)
	}
	return hostpath.Abs(path)
}

// A OnceDriver makes a place for one command out of what this machine or the project has.
type OnceDriver interface {
	Name() string
	// LayOut checks a settled Spec against this machine, and makes nothing.
	LayOut(ctx context.Context, spec Spec) (Layout, error)
}

// A Layout is all that is decided about such a place.
type Layout interface {
	Describe(ctx context.Context, outline *Outline) error
	// Start makes the place and starts its daemon. If it fails, it leaves nothing.
	// remove disconnects, and returns once nothing is left. The Link has no Lost or Close.
	Start(ctx context.Context) (_ *Link, remove func() error, _ error)
}

// A Stage is what a Layout has prepared for its command.
type Stage struct {
	// Directory is where the command starts, relative to where the Session does.
	Directory string
	// Environment lies under the command's own variables.
	Environment map[string]string
	// Notes tell of what differs from what the user might take the Spec to mean.
	Notes []string
	// WhyMissing, unless it is nil, says why the program is not found, or returns "".
	WhyMissing func() string
}

func (m *Manager) layOut(ctx context.Context, spec Spec) (Plan, error) {
	drivers := m.options.OnceDrivers
	i := slices.IndexFunc(drivers, func(d OnceDriver) bool { return d.Name() == spec.Driver })
	if i < 0 {
		return Plan{}, fmt.Errorf("the driver %q needs an image or a preset", spec.Driver)
	}
	layout, err := drivers[i].LayOut(ctx, spec)
	return Plan{Spec: spec, layout: layout}, err
}

// Once makes a sandbox that has no name. remove ends it, and must be called.
func (m *Manager) Once(ctx context.Context, plan Plan, use Use) (_ *Connection, remove func() error, err error) {
	if err := plan.CheckSecrets(); err != nil {
		return nil, nil, err
	} else if plan.layout != nil {
		return startLayout(ctx, plan)
	}
	driver, err := m.driver(plan.Driver)
	if err != nil {
		return nil, nil, err
	}
	record := newRecord(OnceName(), plan.Spec)
	// The lock tells a sweep that this process still lives.
	release, err := m.locks.take(ctx, record.Name)
	if err != nil {
		return nil, nil, err
	}
	m.sweep(ctx, driver, record.Name)
	draft, err := driver.Prepare(ctx, record, Origin{})
	if err != nil {
		release()
		return nil, nil, err
	}
	connection, err := m.connect(ctx, draft, use)
	remove = func() error {
		defer release()
		if connection != nil {
			connection.Close()
		}
		ctx, cancel := Regardless(ctx)
		defer cancel()
		return draft.Discard(ctx)
	}
	if err != nil {
		return nil, nil, errors.Join(err, remove())
	}
	return connection, remove, nil
}

func startLayout(ctx context.Context, plan Plan) (_ *Connection, remove func() error, _ error) {
	link, remove, err := plan.layout.Start(ctx)
	if err != nil {
		return nil, nil, err
	}
	session, err := openOnce(ctx, link, plan.Spec)
	if err != nil {
		return nil, nil, errors.Join(err, remove())
	}
	return &Connection{Session: session, Link: link, record: Record{Spec: plan.Spec}, resident: session}, remove, nil
}

func openOnce(ctx context.Context, link *Link, spec Spec) (*client.Session, error) {
	configuration := new(eipv1.SessionConfiguration)
	if spec.Network == NetworkPublic || spec.Network == NetworkListed {
		netpolicy.Apply(spec.policy(), link.Device, configuration)
	}
	session, err := link.Device.OpenSession(ctx, client.SessionOptions{Configuration: configuration})
	if wire.TypeOf(err) == eipv1.ErrorType_UNSUPPORTED {
		return nil, fmt.Errorf("%s (a13n-sandbox doctor tells more)", wire.AsError(err).GetMessage())
	} else if err != nil {
		return nil, fmt.Errorf("open the sandbox: %w", err)
	}
	for _, check := range link.Checks {
		if err := check(ctx, session); err != nil {
			return nil, fmt.Errorf("prepare the sandbox: %w", err)
		}
	}
	return session, nil
}
