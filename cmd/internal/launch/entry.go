package launch

// EnterCommand takes the path of an Entry, as JSON.
const EnterCommand = "enter"

// EntryFormat changes with the meaning of an Entry. One is stored with the a13n-envd that reads it.
const EntryFormat = 1

// An Entry is what a driver tells a daemon that it has brought into an image.
type Entry struct {
	Format int
	// Variables are all of the daemon's settings. Those in its environment are the image's, and count for nothing.
	Variables []string
	// IsFresh says that the container starts from the image itself, whose workspace is then given to the account.
	IsFresh bool
	// VirtualMachine is nil in a container.
	VirtualMachine *VirtualMachine `json:",omitempty"`
}

// A VirtualMachine is what the daemon sets up in one, whose engine names no host and hides nothing in a share.
type VirtualMachine struct {
	Hostname string
	// Kept is a directory of the user's machine, below the state directory. It gets [LogName] and, unless AuditBytes is zero, [AuditNames].
	Kept       string
	AuditBytes int64
	Shares     []Share
}

// LogName is that of the file which has the daemon's own messages since its last start.
const LogName = "daemon.log"

// AuditNames are those of the two files that an audit log fills in turn.
var AuditNames = [2]string{"audit-a.jsonl", "audit-b.jsonl"}

// A Share is a directory of the user's machine. The engine mounts it at Source, below the state directory, and commands get it at Target.
type Share struct {
	Source, Target string
	// Hidden are relative paths in it, without links, which commands do not get.
	Hidden []string
}
