// Package cgroup limits what commands use, through cgroup v1 or v2.
//
// A Session that needs one gets a cgroup below the daemon's own, and each of
// its commands gets one below that. The daemon makes, watches and removes them.
// A worker only holds their doors, for ForkExec, and never goes in itself.
package cgroup

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/mountinfo"
)

// A Resource is something that a cgroup can limit.
type Resource int

// The resources, with the units of their Limits.
const (
	Processes Resource = iota // threads count too
	Memory                    // bytes
	CPUTime                   // milliseconds
	CPURate                   // thousandths of a processor
	resourceCount
)

// Resources yields each Resource.
func Resources() iter.Seq[Resource] {
	return slices.Values([]Resource{Processes, Memory, CPUTime, CPURate})
}

// Limits are by Resource. Zero means none.
type Limits [resourceCount]uint64

// String returns the name of the resource's limit in requests and configuration.
func (r Resource) String() string {
	return [...]string{"process_count", "memory_bytes", "cpu_time_ms", "cpu_millicores"}[r]
}

// controller is empty where none is needed: v2 counts CPU time in every cgroup.
func (r Resource) controller(v2 bool) string {
	if r == CPUTime && v2 {
		return ""
	}
	return [...]string{"pids", "memory", "cpuacct", "cpu"}[r]
}

// A Machine is the cgroups that this process may make others below.
type Machine struct {
	homes [resourceCount]group
	lacks [resourceCount]error
}

// Discover finds out what could be limited. It changes nothing.
func Discover() *Machine {
	return newMachine(locateProcess("self"), func(home group, r Resource) error {
		if err := home.check(r); err != nil || !home.isSystemds() {
			return err
		}
		return home.errNotDelegated()
	})
}

func newMachine(homes set, check func(group, Resource) error) *Machine {
	m := &Machine{homes: homes}
	for r, home := range homes {
		m.lacks[r] = check(home, Resource(r))
	}
	return m
}

func locateProcess(pid string) set {
	memberships, _ := os.ReadFile("/proc/" + pid + "/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return locate(string(memberships), string(mounts))
}

// Check tells why a resource cannot be limited, and what would help.
func (m *Machine) Check(r Resource) error { return m.lacks[r] }

// ShowsThrough reports whether a mount of source, a resolved path, would show cgroups that limit commands.
func (m *Machine) ShowsThrough(source string) bool {
	return slices.ContainsFunc(m.homes[:], func(home group) bool { return subpath.Within(source, home.path) })
}

// Version is that of the hierarchy that holds a resource.
func (m *Machine) Version(r Resource) int {
	if m.homes[r].v2 {
		return 2
	}
	return 1
}

// locate finds the process's own cgroup for each resource: in v1 if that has its controller, and otherwise in v2.
func locate(memberships, mounts string) (homes [resourceCount]group) {
	own := map[string]string{} // by controller, and v2's by ""
	for line := range strings.Lines(memberships) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				own[controller] = fields[2]
			}
		}
	}
	for mount := range mountinfo.Parse(mounts) {
		v2 := mount.Kind == "cgroup2"
		if !v2 && mount.Kind != "cgroup" {
			continue
		}
		for r := range resourceCount {
			path, inV1 := own[r.controller(false)]
			if v2 && !inV1 {
				path = own[""]
			} else if v2 || !slices.Contains(mount.Options, r.controller(false)) {
				continue
			}
			// A mount may show only part of a hierarchy, as in a container.
			below, isShown := subpath.Name(mount.Root, path)
			if !isShown || strings.HasPrefix(path, "/..") {
				continue
			}
			if v2 && filepath.Base(below) == lodging {
				below = filepath.Dir(below)
			}
			homes[r] = group{path: filepath.Join(mount.Point, below), v2: v2}
		}
	}
	return homes
}

const delegate = "start the daemon with `systemd-run --user --scope -p Delegate=yes` (as root, without --user), or in a service with Delegate=yes"

func (g group) errNotDelegated() error {
	return fmt.Errorf("the cgroup %s is not delegated to uid %d: %s", g.path, os.Geteuid(), delegate)
}

// check tells whether cgroups below g could limit r.
func (g group) check(r Resource) error {
	if g.path == "" {
		return fmt.Errorf("no cgroup file system with the %s controller is mounted: mount cgroup2 on /sys/fs/cgroup", r.controller(false))
	}
	err := unix.Access(g.path, unix.W_OK)
	if g.v2 && err == nil {
		err = errors.Join(unix.Access(g.file("cgroup.procs"), unix.W_OK), unix.Access(g.file("cgroup.subtree_control"), unix.W_OK))
	}
	switch controller := r.controller(g.v2); {
	case errors.Is(err, unix.EROFS):
		return fmt.Errorf("the cgroup %s is read-only: run the container with `--security-opt writable-cgroups=true` (Docker 28) "+
			"or `--security-opt unmask=/sys/fs/cgroup` (Podman), or limit the container as a whole", g.path)
	case err != nil && g.v2:
		return g.errNotDelegated()
	case err != nil:
		return fmt.Errorf("uid %d cannot write the cgroup %s: cgroup v1 needs a daemon that is root", os.Geteuid(), g.path)
	case g.v2 && controller != "" && !g.lists("cgroup.controllers", controller):
		return fmt.Errorf("the cgroup %s lacks the %s controller: add it to cgroup.subtree_control above, or %s", g.path, controller, delegate)
	default:
		return nil
	}
}
