// Package launch is what the native driver and a13n-envd's launcher say to each other, as JSON on one socket.
//
//	driver ── Request, once the ID maps are written ──▶ launcher
//	driver ◀─ Reply, once the daemon serves ─────────── launcher
//	driver ── Keep ───────────────────────────────────▶ daemon, which exits if the socket closes first
//
// The container driver leaves it an [Entry] instead.
package launch

// Command is the launcher's one argument.
const Command = "launch"

// Format changes with the meaning of anything here. The two programs must agree on it.
const Format = 1

// The descriptors that the launcher inherits.
const (
	ControlFD = 3 + iota
	// ListenerFD is the socket on which the daemon serves.
	ListenerFD
	// LockFD is only held, so that its lock lasts as long as the daemon.
	LockFD
	// HomeFD is a detached mount, if Home.IsInherited.
	HomeFD
	// AuditFD and the next are the two files of the audit log, if the Request has AuditBytes.
	AuditFD
)

// Keep lets the daemon outlive the driver's process.
const Keep = 'k'

// The parts of a generation that hold what the sandbox has written. The launcher makes those that are missing.
const (
	Upper     = "upper"
	Workspace = "workspace"
)

// History is the part of a generation that is its daemon's store of steps. The launcher makes it if the Request has Steps.
const History = "history"

// Etc is the part of a generation that a [Machine] has as its /etc. The driver fills it.
const Etc = "etc"

// RuntimeDirectory is in the daemon's root. Each Session has a /dev of its own, and so never sees it.
const RuntimeDirectory = "/dev/.a13n-envd"

// UpperDirectory is where the daemon of a [Machine] has the generation's Upper, which is no overlay's there.
const UpperDirectory = "/dev/.a13n-upper"

// A Path is one of the machine's. A JSON string could not hold one that is not UTF-8.
type Path []byte

// A Request describes a sandbox. The launcher starts in the directory of its generation.
type Request struct {
	Format int
	// Variables are the daemon's settings. They never enter its environment.
	Variables []string
	Hostname  string
	// Image is the directory under the overlay. It is unused if there is a Machine.
	Image   Path
	Machine *Machine
	// Volatile makes fsync do nothing, for a sandbox that is never started again.
	Volatile bool
	Home     *Home
	// Cache is shown read-only, unless it is nil.
	Cache *Mount
	// Steps, unless it is nil, lets the daemon keep a history. The launcher gives it the settings for that.
	Steps *Steps
	// AuditBytes bounds the audit log, and is zero for no log.
	AuditBytes int64
}

// Steps cover the workspace and, over an image, the whole root.
type Steps struct {
	// Home is the path at which the Sessions of a Machine have their home, which is then covered too.
	Home string
	// HasHook lets commands ask for a step.
	HasHook bool
}

// A Mount is a directory of the machine's, and its path in the sandbox.
type Mount struct {
	Source Path
	Target string
}

// A Machine is a root of this machine's own files, in place of an image. Its daemon is not root, and has no capability but one for Steps.
type Machine struct {
	// Mounts are shown read-only: by each path in the daemon's root, a path of the machine that has no link in it.
	Mounts map[string]string
	// Links are the texts of links at the top of that root.
	Links map[string]string
}

// Home is the mount of the user's home directory.
type Home struct {
	// Source is unused if IsInherited.
	Source      Path
	IsInherited bool
	Target      string
	ReadOnly    bool
	// Hidden, unless it is empty, is a directory to show as empty. It is relative to the home, and has no link.
	Hidden Path
}

// A Reply has no Error if the daemon serves.
type Reply struct{ Error string }
