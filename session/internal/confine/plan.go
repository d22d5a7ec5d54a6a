// Package confine gives a worker a file system, a set of capabilities and a set
// of system calls of its own. The daemon calls Plan, which is pure, and the
// worker follows the result in Enter.
package confine

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/link/linkpb"
)

// Home is the empty, temporary home directory of an unprivileged view.
const Home = "/tmp/home"

// Root is what a view starts from.
type Root int

const (
	// WritableRoot is the machine's own root, in which sudo and package managers work.
	WritableRoot Root = iota
	// ReadOnlyRoot is the machine's own root, mounted read-only.
	ReadOnlyRoot
	// SystemRoot has only what programs need to run.
	SystemRoot
)

// A View is the file system that a Session is to see.
type View struct {
	Root Root
	// Hidden directories show as empty.
	Hidden []string
	// Overlays are directories to make writable by a temporary layer. One at a Bind's target covers that Bind.
	Overlays []string
	Binds    []Bind
	// Files are put in place last, read-only.
	Files map[string][]byte
	// FileModes has the modes of the Files that not everyone may read.
	FileModes map[string]uint32
	// Services are programs and sockets of the daemon's, by their path in the view. They are read-only, and one may be missing.
	Services map[string]string
	// Executable is the daemon's binary, which root in a WritableRoot must not replace.
	Executable string
	// Settings are the paths in /etc that a SystemRoot shows.
	Settings []string
	// Cgroups are the directories of the cgroups that limit commands, or below which those will be made.
	Cgroups []string
	// IsolateSockets leaves the machine's sockets and FIFOs usable only in a writable Bind.
	IsolateSockets bool
}

// A Bind shows a directory or file of the machine's.
type Bind struct {
	Source, Target string
	ReadOnly       bool
	// Requested means that a Host named Source, so it is opened with the account's rights and not root's.
	Requested bool
	// Optional means that a missing source is no error.
	Optional bool
}

// BindOf returns the Bind that shows a grant in its own place.
func BindOf(grant *eipv1.Grant, requested bool) Bind {
	return Bind{Source: grant.GetPath(), Target: grant.GetPath(), ReadOnly: grant.GetAccess() != eipv1.GrantAccess_READ_WRITE, Requested: requested}
}

// SystemDirectories are read-only or private in every unprivileged view.
var SystemDirectories = []string{"/bin", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/libx32", "/proc", "/run", "/sbin", "/sys", "/usr"}

// programDirectories are what a SystemRoot shows beside its Settings.
var programDirectories = []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"}

// shownInSys are the paths from which programs read the number of processors and the layout of memory.
var shownInSys = []string{"/sys/devices/system/cpu", "/sys/devices/system/node", "/sys/kernel/mm/transparent_hugepage"}

const cgroupMounts = "/sys/fs/cgroup"

// A new mount of /proc lacks the masks that a container engine put on the old one, so these paths are masked again.
var (
	hiddenInProc    = []string{"acpi", "asound", "interrupts", "kcore", "keys", "latency_stats", "sched_debug", "scsi", "timer_list", "timer_stats"}
	protectedInProc = []string{"bus", "fs", "irq", "sys", "sysrq-trigger"}
)

// Plan returns the mounts that make the view, in the order to make them.
func Plan(view View) []*linkpb.Mount {
	var p plan
	p.root(view)
	p.kernel()
	p.sys(view)
	p.scratch(view)
	p.chosen(view)
	for _, path := range slices.Sorted(maps.Keys(view.Services)) {
		p.add(&linkpb.Mount{Kind: linkpb.Mount_BIND, Source: view.Services[path], Target: path, ReadOnly: true, Optional: true})
	}
	for _, path := range slices.Sorted(maps.Keys(view.Files)) {
		p.add(&linkpb.Mount{Kind: linkpb.Mount_FILE, Target: path, Content: view.Files[path], Mode: view.FileModes[path]})
	}
	if view.Root == WritableRoot && view.Executable != "" {
		p.add(&linkpb.Mount{Kind: linkpb.Mount_PROTECT, Target: view.Executable})
	}
	return p
}

type plan []*linkpb.Mount

func (p *plan) add(m *linkpb.Mount) { *p = append(*p, m) }

func (p *plan) tmpfs(target string, mode uint32, readOnly bool) {
	p.add(&linkpb.Mount{Kind: linkpb.Mount_TMPFS, Target: target, Mode: mode, ReadOnly: readOnly})
}

// system shows a path of the system's own, read-only, if this machine has it.
func (p *plan) system(path string, isolated bool) {
	p.add(&linkpb.Mount{Kind: linkpb.Mount_BIND, Source: path, Target: path, ReadOnly: true, Optional: true, Isolated: isolated})
}

func (p *plan) root(view View) {
	switch {
	case view.Root == SystemRoot:
		p.tmpfs("/", 0o755, true)
		for _, path := range slices.Concat(programDirectories, view.Settings) {
			p.system(path, view.IsolateSockets)
		}
	case slices.Contains(view.Overlays, "/"):
		p.add(&linkpb.Mount{Kind: linkpb.Mount_OVERLAY, Source: "/", Target: "/", Owned: view.Root != WritableRoot, Isolated: view.IsolateSockets})
	default:
		readOnly := view.Root == ReadOnlyRoot
		p.add(&linkpb.Mount{Kind: linkpb.Mount_BIND, Source: "/", Target: "/", ReadOnly: readOnly, Isolated: readOnly && view.IsolateSockets})
	}
}

// kernel replaces /proc and /dev, which would expose the machine's processes and devices.
func (p *plan) kernel() {
	p.add(&linkpb.Mount{Kind: linkpb.Mount_PROC, Target: "/proc"})
	for _, name := range hiddenInProc {
		p.add(&linkpb.Mount{Kind: linkpb.Mount_HIDE, Target: "/proc/" + name})
	}
	for _, name := range protectedInProc {
		p.add(&linkpb.Mount{Kind: linkpb.Mount_PROTECT, Target: "/proc/" + name})
	}

	p.tmpfs("/dev", 0o755, true)
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		p.system("/dev/"+name, false)
	}
	p.add(&linkpb.Mount{Kind: linkpb.Mount_DEVPTS, Target: "/dev/pts"})
	p.tmpfs("/dev/shm", 0o1777, false)
	for _, link := range [][2]string{
		{"ptmx", "pts/ptmx"}, {"fd", "/proc/self/fd"}, {"stdin", "fd/0"}, {"stdout", "fd/1"}, {"stderr", "fd/2"},
	} {
		p.add(&linkpb.Mount{Kind: linkpb.Mount_SYMLINK, Target: "/dev/" + link[0], Source: link[1]})
	}
}

// sys hides /sys, except the paths from which programs read how much CPU and memory they have.
func (p *plan) sys(view View) {
	p.add(&linkpb.Mount{Kind: linkpb.Mount_HIDE, Target: "/sys"})
	for _, path := range shownInSys {
		p.system(path, false)
	}
	if len(view.Cgroups) == 0 {
		return
	}
	// Java looks in mountinfo for where each whole hierarchy is mounted, and adds its
	// cgroup's path to that. So the hierarchies are mounted, and then covered.
	p.system(cgroupMounts, false)
	p.add(&linkpb.Mount{Kind: linkpb.Mount_HIDE, Target: cgroupMounts})
	for _, path := range view.Cgroups {
		if subpath.Within(cgroupMounts, path) {
			p.system(path, false)
		}
	}
}

// scratch gives the view its own /tmp and /run.
// The machine's services keep their sockets there, and each would bypass the Session's network policy.
func (p *plan) scratch(view View) {
	p.tmpfs("/tmp", 0o1777, false)
	p.tmpfs("/run", 0o755, view.Root != WritableRoot)
	if view.Root == WritableRoot {
		p.add(&linkpb.Mount{Kind: linkpb.Mount_DIRECTORY, Target: "/run/lock", Mode: 0o1777})
		return
	}
	p.tmpfs("/var/tmp", 0o1777, false)
	p.add(&linkpb.Mount{Kind: linkpb.Mount_DIRECTORY, Target: Home, Mode: 0o700, Owned: true})
}

// chosen adds what the operator and the Host asked for, parents before what lies in them.
func (p *plan) chosen(view View) {
	var mounts []*linkpb.Mount
	for _, path := range view.Hidden {
		mounts = append(mounts, &linkpb.Mount{Kind: linkpb.Mount_HIDE, Target: path})
	}
	overlay := func(source, target string) {
		// Where sudo works, the owner of a system directory could become root.
		mounts = append(mounts, &linkpb.Mount{
			Kind: linkpb.Mount_OVERLAY, Source: source, Target: target, Owned: view.Root != WritableRoot, Isolated: view.IsolateSockets,
		})
	}
	for _, path := range view.Overlays {
		if path != "/" && !slices.ContainsFunc(view.Binds, func(b Bind) bool { return b.Target == path }) {
			overlay(path, path)
		}
	}
	for _, b := range view.Binds {
		if slices.Contains(view.Overlays, b.Target) {
			overlay(b.Source, b.Target)
			continue
		}
		mounts = append(mounts, &linkpb.Mount{
			Kind: linkpb.Mount_BIND, Source: b.Source, Target: b.Target, ReadOnly: b.ReadOnly, Requested: b.Requested, Optional: b.Optional,
			Isolated: b.ReadOnly && view.IsolateSockets,
		})
	}
	slices.SortStableFunc(mounts, func(a, b *linkpb.Mount) int {
		return cmp.Compare(strings.Count(a.GetTarget(), "/"), strings.Count(b.GetTarget(), "/"))
	})
	*p = append(*p, mounts...)
}

// SystemPaths returns what a SystemRoot shows before anything is granted.
func SystemPaths() (paths []string) {
	settings, _ := findSettings("/etc") // what cannot be listed is not shown either
	for _, m := range Plan(View{Root: SystemRoot, Settings: settings}) {
		if m.GetTarget() != "/" && m.GetKind() != linkpb.Mount_HIDE {
			paths = append(paths, m.GetTarget())
		}
	}
	return paths
}
