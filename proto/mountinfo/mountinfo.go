// Package mountinfo reads the kernel's table of mounts, as /proc/self/mountinfo gives it.
package mountinfo

import (
	"iter"
	"strings"
)

// A Mount shows the directory Root of a file system at Point.
type Mount struct {
	Root, Point, Kind string
	// Options are the file system's, not the mount's.
	Options []string
}

// These are all that the kernel escapes in a path. Other spaces, and bytes that are not UTF-8, stand as they are.
var escapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// Parse yields the mounts in the table's order, and skips what is no mount's line.
func Parse(table string) iter.Seq[Mount] {
	const root, point, kind, options = 3, 4, 0, 2
	return func(yield func(Mount) bool) {
		for line := range strings.SplitSeq(table, "\n") {
			before, after, _ := strings.Cut(line, " - ")
			mount, system := strings.Split(before, " "), strings.Split(after, " ")
			if len(mount) > point && len(system) > options &&
				!yield(Mount{escapes.Replace(mount[root]), escapes.Replace(mount[point]), system[kind], strings.Split(system[options], ",")}) {
				return
			}
		}
	}
}
