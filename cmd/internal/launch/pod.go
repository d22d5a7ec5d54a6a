package launch

// PodCommand is what the kubernetes driver runs in a pod's containers. It takes one of the verbs below.
const PodCommand = "pod"

// The verbs of [PodCommand], with their arguments.
const (
	// PodInstall VOLUME copies the daemon and the image's certificate authorities to the volume, and then surveys as PodSurvey does.
	PodInstall = "install"
	// PodSurvey FILE [DIRECTORY] writes an [Image] to the file, and copies the image's workspace to the directory.
	PodSurvey = "survey"
	// PodSupervise SOCKET [leased] is a container's first process, and takes each [Order] at the socket.
	PodSupervise = "supervise"
	// PodRead FILE prints it, or nothing if it is missing.
	PodRead = "read"
	// PodPack DIRECTORY [NAME...] prints a tar stream of all but those names, and PodUnpack DIRECTORY reads one.
	PodPack   = "pack"
	PodUnpack = "unpack"
	// PodSave FILE BYTES packs the workspace into the file, unless the file's directory would then hold more than that.
	PodSave = "save"
	// PodRestore FILE unpacks it into the workspace.
	PodRestore = "restore"
)

// These flags give the command relay its socket. With the first it waits for something to listen there.
const (
	RelayTo  = "--socket"
	RelayNow = "--socket-now"
)

// Leased makes a supervisor end with its [Lease].
const Leased = "leased"

// The entries of the volume that [PodInstall] fills. All but the first two are where other volumes are mounted.
const (
	PodDaemon = "a13n-envd"
	PodRoots  = "ca-certificates.crt"
	// PodKept and PodSeed are for [PodSurvey].
	PodKept = "kept"
	PodSeed = "seed"
	// PodState and PodHistory lie in a directory that only root can enter.
	PodState   = "private/state"
	PodHistory = "private/history"
)

// PodImageFile is the name of the [Image] in the volume [PodKept].
const PodImageFile = "image.json"

// An Image is what a container starts with when its pod overrides nothing.
type Image struct {
	// Format is the daemon's [EntryFormat].
	Format    int
	UID, GID  uint32
	Directory string
	// Env has what the kubelet and the cluster's webhooks have added too.
	Env []string
}

// An Order is for a supervisor, which answers with a [Reply].
type Order struct {
	Verb OrderVerb
	// Entry is for [Start], which returns once the daemon listens at Socket.
	Entry  *Entry `json:",omitempty"`
	Socket string `json:",omitempty"`
}

// An OrderVerb says what a supervisor is to do.
type OrderVerb string

// The orders. The last two hold until their connection ends.
const (
	// Start does nothing to a daemon that runs.
	Start OrderVerb = "start"
	// Stop ends the daemon and every command.
	Stop OrderVerb = "stop"
	// Hold keeps them still.
	Hold OrderVerb = "hold"
	// Lease keeps a [Leased] container running.
	Lease OrderVerb = "lease"
)
