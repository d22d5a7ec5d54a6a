//go:build linux

package native

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/cgroupfs"
)

// A site is where this process can give a sandbox a cgroup.
type site struct {
	// systemd is nil unless it makes the cgroup, as a scope.
	systemd *cgroupfs.Systemd
	// parents are those of the cgroup. Each is valid unless lacks says why its resource cannot be limited.
	parents cgroupfs.Set
	lacks   lacks
	// isInLogin says that this process is in the scope of a login.
	isInLogin bool
}

// findSite changes nothing.
func findSite() *site {
	own := cgroupfs.Own()
	systemd, noSystemd := cgroupfs.FindSystemd(own)
	s := &site{systemd: systemd, isInLogin: own.IsInLogin()}
	for _, r := range limited {
		if systemd != nil {
			s.parents[r], s.lacks[r] = systemd.Tops[r], checkParent(systemd.Tops[r], r)
		} else {
			s.parents[r], s.lacks[r] = parentNear(own.Groups[r], r, noSystemd)
		}
	}
	return s
}

// parentNear finds a parent for which no process has to move, and under which own's limits still hold.
func parentNear(own cgroupfs.Group, r cgroupfs.Resource, noSystemd error) (cgroupfs.Group, error) {
	if !own.V2 || own.IsRoot() && own.CheckWritable() == nil {
		return own, checkParent(own, r)
	}
	// On v2 a cgroup that has processes cannot hand controllers down, so the sandbox's goes beside it.
	if parent := own.Parent(); !own.IsCapped() && !parent.IsSystemds() && !isSlice(parent) && parent.CheckWritable() == nil {
		return parent, checkParent(parent, r)
	}
	switch {
	case errors.Is(own.CheckWritable(), unix.EROFS):
		return own, checkParent(own, r)
	case !errors.Is(noSystemd, cgroupfs.ErrNoSystemd):
		return own, fmt.Errorf("%w: run a13n-sandbox outside that unit", noSystemd)
	case os.Geteuid() == 0:
		return own, fmt.Errorf("%w, and there is no room for a cgroup beside %s: start a13n-sandbox in one that has no limit and is below another", noSystemd, own.Path)
	default:
		return own, fmt.Errorf("%w: log in as it, rather than through su or sudo, or run `loginctl enable-linger`", noSystemd)
	}
}

// isSlice reports whether systemd keeps its units in g, or has g as its top.
func isSlice(g cgroupfs.Group) bool {
	return filepath.Ext(g.Path) == ".slice" || g.Has("init.scope")
}

// checkParent tells why a cgroup below parent could not limit r, if so.
func checkParent(parent cgroupfs.Group, r cgroupfs.Resource) error {
	controller := r.Controller(parent.V2)
	if parent.Path == "" {
		return fmt.Errorf("no cgroup file system with the %s controller is mounted: mount cgroup2 on /sys/fs/cgroup", controller)
	}
	switch err := parent.CheckWritable(); {
	case errors.Is(err, unix.EROFS):
		return errors.New("the cgroups are read-only, as in a container: limit the container as a whole")
	case err != nil && !parent.V2:
		return errors.New("on cgroup v1 only root can set limits: boot with systemd.unified_cgroup_hierarchy=1")
	case err != nil:
		return fmt.Errorf("the cgroup %s cannot be written: have it delegated to uid %d", parent.Path, os.Geteuid())
	case parent.V2 && !parent.Lists("cgroup.controllers", controller):
		return fmt.Errorf("the cgroup %s lacks the %s controller: under systemd, `sudo systemctl edit user@.service` can add Delegate=cpu memory pids", parent.Path, controller)
	default:
		return nil
	}
}
