// Package cgroup limits what commands use, through cgroup v1 or v2.
//
// A Session that needs one gets a cgroup below the daemon's own, and each of its commands gets one below that. The daemon makes,
// watches and removes them. A worker only gets the files by which fork.Exec moves a new process in, and never joins one itself.
package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/cgroupfs"
	"a13n-sandbox/proto/subpath"
)

// A Machine is the cgroups that this process may make others below.
type Machine struct {
	homes cgroupfs.Set
	lacks [cgroupfs.ResourceCount]error
}

// Discover finds out what could be limited. It changes nothing.
func Discover() *Machine {
	return newMachine(locateHomes(), func(home cgroupfs.Group, r cgroupfs.Resource) error {
		if err := check(home, r); err != nil || !home.IsSystemds() {
			return err
		}
		return errNotDelegated(home)
	})
}

func newMachine(homes cgroupfs.Set, lack func(cgroupfs.Group, cgroupfs.Resource) error) *Machine {
	m := &Machine{homes: homes}
	for r, home := range homes {
		m.lacks[r] = lack(home, cgroupfs.Resource(r))
	}
	return m
}

// locateHomes returns this process's cgroups, as they were before handDown moved it to occupantsGroup.
func locateHomes() cgroupfs.Set {
	homes := cgroupfs.Own().Groups
	for r, home := range homes {
		if home.V2 && filepath.Base(home.Path) == occupantsGroup {
			homes[r] = home.Parent()
		}
	}
	return homes
}

// Check tells why a resource cannot be limited, and what would help.
func (m *Machine) Check(r cgroupfs.Resource) error { return m.lacks[r] }

// ShowsThrough reports whether a mount of source, a resolved path, would show cgroups that limit commands.
func (m *Machine) ShowsThrough(source string) bool {
	return slices.ContainsFunc(m.homes[:], func(home cgroupfs.Group) bool { return subpath.Within(source, home.Path) })
}

// Version is that of the hierarchy that holds a resource.
func (m *Machine) Version(r cgroupfs.Resource) int {
	if m.homes[r].V2 {
		return 2
	}
	return 1
}

const delegate = "start the daemon with `systemd-run --user --scope -p Delegate=yes` (as root, without --user), or in a service with Delegate=yes"

func errNotDelegated(g cgroupfs.Group) error {
	return fmt.Errorf("the cgroup %s is not delegated to uid %d: %s", g.Path, os.Geteuid(), delegate)
}

// check tells whether cgroups below g could limit r.
func check(g cgroupfs.Group, r cgroupfs.Resource) error {
	if g.Path == "" {
		return fmt.Errorf("no cgroup file system with the %s controller is mounted: mount cgroup2 on /sys/fs/cgroup", r.Controller(false))
	}
	err := g.CheckWritable()
	switch controller := r.Controller(g.V2); {
	case errors.Is(err, unix.EROFS):
		return fmt.Errorf("the cgroup %s is read-only: run the container with `--security-opt writable-cgroups=true` (Docker 28) "+
			"or `--security-opt unmask=/sys/fs/cgroup` (Podman), or limit the container as a whole", g.Path)
	case err != nil && g.V2:
		return errNotDelegated(g)
	case err != nil:
		return fmt.Errorf("uid %d cannot write the cgroup %s: cgroup v1 needs a daemon that is root", os.Geteuid(), g.Path)
	case g.V2 && controller != "" && !g.Lists("cgroup.controllers", controller):
		return fmt.Errorf("the cgroup %s lacks the %s controller: add it to cgroup.subtree_control above, or %s", g.Path, controller, delegate)
	default:
		return nil
	}
}
