package session

import (
	"time"

	"a13n-sandbox/egress"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Options say how every Session of a Device runs.
type Options struct {
	Execution Execution
	Commands  Commands
	Limits    Limits
	// SpoolDirectory holds the unnamed files that large output goes to.
	SpoolDirectory string
	// Private are the daemon's own files and directories, which no confined Session sees.
	Private []string

	History HistoryOptions

	Egress Egress
	// Restricted, if set, leaves Sessions only its grants and the system's own files.
	Restricted  *eipv1.RestrictedSandbox
	Confinement *eipv1.Confinement

	// SingleID says that the daemon's user namespace has root and no other ID. Confined Sessions
	// are then told that a change of owner or of supplementary groups has succeeded.
	SingleID bool
	// OverlayRoot says that the daemon's root is an overlay that was mounted in a user namespace.
	// The daemon then helps confined Sessions to rename the directories of its lower layers.
	OverlayRoot bool
}

// HistoryOptions say where a Device keeps its steps, and what they cover. The zero value keeps none.
type HistoryOptions struct {
	// Directory is the store. It is made if it is missing.
	Directory string
	// Workspace is recorded, and is the only directory that history.start can name.
	Workspace string
	// Home, unless it is empty, is recorded too. It is the destination of one of the Confinement's mounts.
	Home string
	// Image and Upper, unless they are empty, are the lower and upper directory of the root's overlay. The whole root is then recorded.
	Image, Upper string
	// HookDirectory, unless it is empty, gets the files that confined Sessions have as [HookProgram] and [HookSocket].
	HookDirectory string
}

// Egress is the network that Sessions get. The zero value is the daemon's own.
type Egress struct {
	Mode eipv1.EgressMode_Enum
	// Optional lets a Session of a controlled Device have the daemon's own network, by sending no policy.
	Optional bool
	Gateway  egress.Options
}

// Enabled reports whether Sessions can be kept from the daemon's network.
func (e Egress) Enabled() bool {
	return e.Mode == eipv1.EgressMode_DENY || e.Mode == eipv1.EgressMode_CONTROLLED
}

// HasGateway reports whether Sessions can have a network policy.
func (e Egress) HasGateway() bool { return e.Mode == eipv1.EgressMode_CONTROLLED }

// withoutPolicy returns the narrowest mode that needs no gateway and no more than the daemon has.
func (e Egress) withoutPolicy() eipv1.EgressMode_Enum {
	if e.Enabled() {
		return eipv1.EgressMode_DENY
	}
	return eipv1.EgressMode_INHERIT
}

// Execution is who commands and file calls run as.
type Execution struct {
	// UID and GID may be the daemon's own, and then nothing is switched.
	UID, GID uint32
	// AllowSudo grants nothing by itself. False sets no_new_privs.
	AllowSudo bool
	// AnyUser lets Hosts name other accounts. UID then needs no entry in /etc/passwd.
	AnyUser bool
}

// Commands is what may be run. The zero value leaves files only.
type Commands struct {
	// FullControl offers the daemon's PATH and the system's shells.
	// It excludes TrustedRoots and Shells.
	FullControl bool
	// TrustedRoots are searched, in order, for an executable's name.
	TrustedRoots []string
	Shells       []Shell
	// PublicVariables names more of the daemon's variables for Sessions that inherit only a few.
	PublicVariables []string
	// Environment overrides what commands inherit.
	Environment map[string]string
}

// Enabled reports whether any command can be run.
func (c Commands) Enabled() bool {
	return c.FullControl || len(c.TrustedRoots) > 0 || len(c.Shells) > 0
}

// A Shell is a profile under which scripts run, as
// Executable [-l] Arguments... script.
type Shell struct {
	ID, DisplayName string
	Executable      string
	Arguments       []string
	// SearchRoots become the script's PATH.
	SearchRoots    []string
	Environment    map[string]string
	MaxScriptBytes uint64
	AllowLogin     bool
}

// A Quota caps one thing for each Session, and for all of them together.
// It is charged as it is used, never reserved.
type Quota struct{ Session, Device uint64 }

// Limits bound everything that a Host can make the daemon hold. All are positive.
type Limits struct {
	Sessions uint64

	Operations, OperationRecords Quota
	Processes, ProcessRecords    Quota
	Transfers, TransferRecords   Quota
	Streams                      Quota
	SpoolBytes, SpoolObjects     Quota
	StagedBytes, StagedObjects   Quota

	RequestBytes, ResponseBytes, FrameBytes uint64
	FileBytes, StreamBytes, PreviewBytes    uint64

	OperationDuration, OperationRecordTTL             time.Duration
	TransferDuration, TransferIdle, TransferRecordTTL time.Duration
}

// DefaultLimits returns the limits of an unconfigured daemon. Responses and
// frames stay within the 1 MiB that clients accept by default.
func DefaultLimits() Limits {
	return Limits{
		Sessions:         1024,
		Operations:       Quota{128, 1024},
		OperationRecords: Quota{16384, 65536},
		Processes:        Quota{128, 2048},
		ProcessRecords:   Quota{1024, 4096},
		Transfers:        Quota{64, 128},
		TransferRecords:  Quota{512, 2048},
		Streams:          Quota{256, 1024},
		SpoolBytes:       Quota{1 << 30, 4 << 30},
		SpoolObjects:     Quota{16384, 65536},
		StagedBytes:      Quota{8 << 30, 32 << 30},
		StagedObjects:    Quota{512, 2048},

		RequestBytes:  16 << 20,
		ResponseBytes: 1 << 20,
		FrameBytes:    1 << 20,
		FileBytes:     8 << 30,
		StreamBytes:   256 << 20,
		PreviewBytes:  64 << 10,

		OperationDuration:  24 * time.Hour,
		OperationRecordTTL: 24 * time.Hour,
		TransferDuration:   2 * time.Hour,
		TransferIdle:       10 * time.Minute,
		TransferRecordTTL:  24 * time.Hour,
	}
}
