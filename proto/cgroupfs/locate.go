package cgroupfs

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/proto/mountinfo"
	"a13n-sandbox/proto/subpath"
)

// A Place is where one process is among the cgroups.
type Place struct {
	// Groups has its cgroup for each Resource: in v1 if that has the controller, and otherwise in v2.
	Groups Set
	// Mounts has its cgroup in each mounted hierarchy, by the mount point.
	Mounts map[string]Group
	// tracked is the path of its cgroup in the hierarchy by which systemd tracks processes.
	tracked string
}

// Own returns the Place of this process.
func Own() Place { return locateProcess("self") }

// Locate returns the Place of another, which is empty if that has gone.
func Locate(pid int) Place { return locateProcess(strconv.Itoa(pid)) }

func locateProcess(pid string) Place {
	memberships, _ := os.ReadFile("/proc/" + pid + "/cgroup")
	mounts, _ := os.ReadFile("/proc/self/mountinfo")
	return locate(string(memberships), string(mounts))
}

func locate(memberships, mounts string) Place {
	own := map[string]string{} // by controller, and v2's by ""
	for line := range strings.Lines(memberships) {
		if fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); len(fields) == 3 {
			for controller := range strings.SplitSeq(fields[1], ",") {
				own[controller] = fields[2]
			}
		}
	}
	p := Place{Mounts: map[string]Group{}, tracked: own[""]}
	if path, inV1 := own["name=systemd"]; inV1 {
		p.tracked = path
	}
	for mount := range mountinfo.Parse(mounts) {
		path, v2 := own[""], mount.Kind == "cgroup2"
		if !v2 {
			i := slices.IndexFunc(mount.Options, func(option string) bool { return own[option] != "" })
			if mount.Kind != "cgroup" || i < 0 {
				continue
			}
			path = own[mount.Options[i]]
		}
		// A mount may show only part of a hierarchy, as in a container. A path through ".." is outside the cgroup namespace.
		below, isShown := subpath.Name(mount.Root, path)
		if !isShown || path != filepath.Clean(path) {
			continue
		}
		g := Group{filepath.Join(mount.Point, below), v2}
		p.Mounts[mount.Point] = g
		for r := range ResourceCount {
			if _, inV1 := own[r.Controller(false)]; v2 && !inV1 || !v2 && slices.Contains(mount.Options, r.Controller(false)) {
				p.Groups[r] = g
			}
		}
	}
	return p
}
