package sandbox

import (
	"context"
	"errors"
	"io"
	"time"

	"a13n-sandbox/proto/client"
)

// ErrNotFound is in the error for a name that no sandbox has.
var ErrNotFound = errors.New("there is no sandbox")

// A Driver keeps sandboxes: it makes a place, and starts the daemon in it. Commands and files go over EIP, and are none of its concern.
// Package drivertest states the contract. A Driver is safe for concurrent use.
type Driver interface {
	// Name is what --driver takes.
	Name() string
	// Abilities tells what the driver could enforce for spec, and makes nothing.
	// The error is an [*UnavailableError] if it cannot run here, and another if it refuses spec.
	Abilities(ctx context.Context, spec Spec) (Abilities, error)
	// Prepare makes a sandbox aside and starts its daemon. If it fails, it leaves nothing but cached images.
	// The Manager holds the locks of record.Name and of the origin's name.
	Prepare(ctx context.Context, record Record, from Origin) (Draft, error)

	// List returns all that were committed, those that cannot be used included. List and Find fail with an
	// [*UnavailableError] if the driver does not answer and nothing suggests that the user has a sandbox there.
	List(ctx context.Context) ([]Place, error)
	// Find fails with [ErrNotFound]. A driver that is not installed has no sandboxes.
	Find(ctx context.Context, name string) (Place, error)
	// Leftovers returns the parts of changes that are under way or were killed, of this user alone.
	// The Manager removes one only while it holds the lock of its name.
	Leftovers(ctx context.Context) ([]Leftover, error)
}

// An UnavailableError says why a driver cannot run on this machine.
type UnavailableError struct {
	Cause error
	// Remedy is what doctor advises. It may be empty.
	Remedy string
}

func (e *UnavailableError) Error() string { return e.Cause.Error() }
func (e *UnavailableError) Unwrap() error { return e.Cause }

// An Examiner is a driver that tells doctor whether it can run here. Of any other Driver, Abilities tells that.
type Examiner interface {
	Name() string
	// Examine makes nothing, and asks no other machine unless the user has chosen the driver. It fails with
	// an [*UnavailableError] if the driver is missing, and with another error if that cannot be known.
	Examine(ctx context.Context) error
}

// Abilities are what a driver can enforce.
type Abilities struct {
	// MemoryBytes is all that the driver's machine has.
	MemoryBytes                         uint64
	LimitsMemory, LimitsCPU, LimitsPIDs bool
	// WhyNoLimit names the cause and the remedy, if one of those is false.
	WhyNoLimit string
	// WhyOnlyRoot, unless it is empty, says why its sandboxes can have no other account.
	WhyOnlyRoot string
	// GivesGateway says that a sandbox gets one although it has no network, so that it can be opened while it runs.
	GivesGateway bool
	// WhyOnlyOpen, unless it is empty, says why it can enforce no network but [NetworkOpen], and what to do.
	WhyOnlyOpen string
	// SavesOnlyWorkspace says that a checkpoint or a fork has only [Workspace]. What starts from one has its other files as a new sandbox does.
	SavesOnlyWorkspace bool
	// IsRemote says that its sandboxes run on other machines, and so can have no directory of this one.
	IsRemote bool
	// HasRuntimeClasses says that it takes a Spec's RuntimeClass.
	HasRuntimeClasses bool
	// Facts are what the driver adds to the Spec's own.
	Facts []Fact
}

// A Record is what a driver knows of a sandbox.
type Record struct {
	// Name is a [OnceName] for a sandbox that will never be committed.
	Name string `json:"name"`
	// ID is its Device's identity, which lasts through resets and rollbacks.
	ID      string    `json:"id"`
	State   State     `json:"state"`
	Created time.Time `json:"created"`
	Spec
	// Capabilities are those that its container has beyond the engine's defaults.
	Capabilities []string `json:"added_capabilities,omitempty"`
	// Facts are what the driver adds to the Spec's own.
	Facts []Fact `json:"-"`
	// WhyNoLimit is as in [Abilities]. It is empty where only the machine's cgroups can be the cause.
	WhyNoLimit string `json:"-"`
	// PredatesPublic says that it is from a release in which no network lay between open and listed.
	PredatesPublic bool `json:"-"`
	// Err says why the sandbox cannot be used, if so. The Spec is then zero unless it could be read.
	Err error `json:"-"`
	// BlocksPrivate says that something outside its gateway keeps it from private hosts.
	BlocksPrivate bool `json:"-"`
	// GatewayCost says, in whole sentences, what else would change if it got the gateway that it lacks. It may be empty.
	GatewayCost string `json:"-"`
	// SavesOnlyWorkspace is as in [Abilities].
	SavesOnlyWorkspace bool `json:"saves_only_workspace,omitempty"`
	// Kept is what a [Keeper] holds for it, by name, and nil on any other driver. Prepare stores that of a new sandbox.
	Kept map[string][]byte `json:"-"`
	// NetworkErr says why its amended network cannot be read, if so. It then has none. The Manager sets it.
	NetworkErr error `json:"-"`

	// made is the network that it was made with, and nil unless that has been amended.
	made *access
}

// A State is one of these, or another word of a container engine's.
type State string

// The states that every driver has.
const (
	Running State = "running"
	// Stopped starts on use.
	Stopped State = "exited"
	// Unusable has an Err, and can at most be deleted.
	Unusable State = "unusable"
	// Removed has an Err. Something else has taken its files, and a rollback brings it back.
	Removed State = "removed"
)

// ErrLaterFormat is in the Err of a sandbox whose parts only a later release can find. It cannot even be deleted.
var ErrLaterFormat = errors.New("takes a later a13n-sandbox")

// ErrLost is in the Err of a [Removed] sandbox whose place has ended for good, as an evicted pod has.
var ErrLost = errors.New("is lost")

// ErrNoRoom is in the error of a Prepare that may work once other sandboxes have gone.
var ErrNoRoom = errors.New("there is no room for another sandbox")

// An Origin is what a Draft starts from.
//
//	create    the zero Origin: the Spec's image or preset
//	reset     Replaces
//	rollback  Replaces and Checkpoint
//	reversal  Replaces and IsFormer
//	fork      CopyOf: its files as they are now, which are also the Draft's one checkpoint, [ForkTag]
//
// The Places are the same driver's.
type Origin struct {
	// Replaces loses its processes when the Draft is committed. Its checkpoints pass to the Draft.
	// Its files become the Draft's former ones, except in a reset, which leaves none.
	Replaces   Place
	Checkpoint string
	// IsFormer starts from the former files of Replaces, with their own Project and steps. A Discard keeps them.
	IsFormer bool
	CopyOf   Place
	// WithSteps gives the Draft the history of Replaces or CopyOf, if that has one and it fits the Draft's image.
	WithSteps bool
}

// A Former says which files a sandbox keeps beside its own, so that its last rollback can be reversed. Drivers store it.
type Former string

// The kinds of former files.
const (
	NoFormer Former = ""
	// RolledBackFrom are those that the rollback replaced.
	RolledBackFrom Former = "before"
	// RolledBackTo are those that it led to, once it has been taken back.
	RolledBackTo Former = "after"
)

// Opposite returns the kind that a sandbox has once it has exchanged its files for those of f.
func (f Former) Opposite() Former {
	if f == RolledBackFrom {
		return RolledBackTo
	}
	return RolledBackFrom
}

// A Draft is a sandbox that runs, and that neither List nor Find shows. Either Commit or Discard ends it.
type Draft interface {
	Record() Record
	Dial(ctx context.Context) (*Link, error)
	// Commit makes it the sandbox of its name in one step: a kill leaves the old state or the new.
	// If it fails and the old state is left, it has discarded the Draft.
	Commit(ctx context.Context) (Place, error)
	// Discard ends its processes and removes it.
	Discard(ctx context.Context) error
}

// A Place is a sandbox as it was when it was looked up. The Manager holds its lock for all but Record, Dial and Checkpoints.
type Place interface {
	Record() Record
	// Start does nothing to one that runs.
	Start(ctx context.Context) error
	// Dial reaches the daemon of one that runs. ctx bounds only that.
	Dial(ctx context.Context) (*Link, error)
	// Stop returns once every process has ended.
	Stop(ctx context.Context) error
	// Delete removes its processes, files and checkpoints. If it fails or is killed, the sandbox
	// is either still listed and can be deleted again, or only a [Leftover].
	Delete(ctx context.Context) error

	// Checkpoints returns them oldest first.
	Checkpoints(ctx context.Context) ([]Checkpoint, error)
	// Checkpoint saves the files of one moment under a tag that is free. It works on one that has stopped too.
	Checkpoint(ctx context.Context, tag string) (Checkpoint, error)
	// Former tells which files it keeps beside its own.
	Former(ctx context.Context) (Former, error)
	// Export writes the file system as a tar stream. Like a checkpoint, that has none of the history.
	Export(ctx context.Context, to io.Writer) error
}

// A Keeper is a Place whose record also holds the sandbox's note and amended network, so that another machine finds those too.
type Keeper interface {
	// Keep replaces one entry of [Record.Kept] in one step, where nothing in the sandbox can read it.
	Keep(ctx context.Context, name string, content []byte) error
}

// A Claimer is a Driver whose sandboxes other machines see too, where no lock of this one holds.
type Claimer interface {
	// Claim fails if another process has the claim, and takes over from one that has died. lose is called if another takes it over from this one.
	Claim(ctx context.Context, lose func(error)) (release func(), _ error)
}

// A NamedOnly is a Driver that is used only for a Spec that names it, and is never the default.
type NamedOnly interface{ IsNamedOnly() }

// An Unlister is a Place that can be deleted before its files are.
type Unlister interface {
	// Unlist is the first part of Delete. It leaves no process, and only a [Leftover].
	Unlist(ctx context.Context) error
}

// A LossReporter is a Place whose checkpoints something else can remove.
type LossReporter interface {
	// Lost returns the tags that the sandbox once had and that are not among present, and what may have taken them.
	Lost(present []Checkpoint) (tags []string, cause string)
}

// A Checkpoint is a sandbox's file system at one time.
type Checkpoint struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created"`
	// Image is a container engine's name for it.
	Image string `json:"image,omitempty"`
}

// A Leftover is a Draft, or a part of a sandbox that was replaced or deleted.
type Leftover struct {
	// Name is that of its Record.
	Name   string
	Remove func(ctx context.Context) error
}

// A Link is a connection to a daemon. Once it is lost, every call fails with [client.ErrDisconnected].
//
// The daemon's default directory is where commands start. If its egress mode is controlled, the Manager sends the Spec's policy.
type Link struct {
	Device *client.Device
	// Lost is closed when the connection has ended, as it does when the sandbox stops or is replaced.
	Lost <-chan struct{}
	// Close disconnects, and returns once Lost is closed.
	Close func()
	// Checks find out what only a Session can. If one fails, the Session is not used.
	Checks []func(context.Context, *client.Session) error
	// Only a [Layout] has a Stage.
	Stage
}
