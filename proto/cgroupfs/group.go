// Package cgroupfs reads and writes the cgroups of Linux, v1 and v2, and asks systemd for one.
// The daemon limits Sessions with it, and the native driver whole sandboxes.
package cgroupfs

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// patience is how long killed processes get to be gone.
const patience = 5 * time.Second

// A Group is a directory of one hierarchy. The zero value has no files.
type Group struct {
	Path string
	V2   bool
}

// File returns the path of one of g's files.
func (g Group) File(name string) string { return filepath.Join(g.Path, name) }

// Child need not exist.
func (g Group) Child(name string) Group { return Group{g.File(name), g.V2} }

// Parent is the directory above, which for the top of a mount is no cgroup.
func (g Group) Parent() Group { return Group{filepath.Dir(g.Path), g.V2} }

// Children returns those that exist now.
func (g Group) Children() (groups []Group) {
	entries, _ := os.ReadDir(g.Path)
	for _, entry := range entries {
		if entry.IsDir() {
			groups = append(groups, g.Child(entry.Name()))
		}
	}
	return groups
}

// Either picks a file's name or a value by version.
func (g Group) Either(v1, v2 string) string {
	if g.V2 {
		return v2
	}
	return v1
}

// Has reports whether the file exists.
func (g Group) Has(name string) bool { return unix.Access(g.File(name), unix.F_OK) == nil }

// IsRoot reports whether g is the top of its whole hierarchy, and not just of a cgroup namespace.
func (g Group) IsRoot() bool {
	if g.V2 {
		return !g.Has("cgroup.type")
	}
	return g.Has("release_agent")
}

// Words returns none for a file that cannot be read.
func (g Group) Words(name string) []string {
	if g.Path == "" {
		return nil
	}
	content, _ := os.ReadFile(g.File(name))
	return strings.Fields(string(content))
}

// Lists reports whether the file has that word.
func (g Group) Lists(name, word string) bool { return slices.Contains(g.Words(name), word) }

// Count reads the number after key, or with no key the first. What is missing is zero.
func (g Group) Count(name, key string) uint64 {
	words := g.Words(name)
	at := slices.Index(words, key) + 1
	if at == len(words) || at == 0 && key != "" {
		return 0
	}
	n, _ := strconv.ParseUint(words[at], 10, 64)
	return n
}

// Write makes no file.
func (g Group) Write(name, value string) error {
	file, err := os.OpenFile(g.File(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

// CheckWritable tells whether this process could make cgroups below g, and move processes into them.
func (g Group) CheckWritable() error {
	err := unix.Access(g.Path, unix.W_OK)
	if g.V2 && err == nil {
		err = errors.Join(unix.Access(g.File("cgroup.procs"), unix.W_OK), unix.Access(g.File("cgroup.subtree_control"), unix.W_OK))
	}
	return err
}

// Remove reports whether g is gone, which it can be only once it has no processes.
func (g Group) Remove() bool {
	gone := func() bool {
		err := unix.Rmdir(g.Path)
		return err == nil || errors.Is(err, unix.ENOENT)
	}
	if gone() {
		return true
	}
	for _, child := range g.Children() {
		child.Remove()
	}
	return gone()
}

// Retry calls done until it reports true, or killed processes have had time to be gone. v1 announces nothing that it waits for.
func Retry(done func() bool) bool {
	const longestPause = 50 * time.Millisecond
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond / 4; !done(); pause = min(2*pause, longestPause) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}

// A Set is one cgroup's directory for each Resource. Resources may share one, or have none.
type Set [ResourceCount]Group

// Distinct lists the set's directories, the one that can stop forks first.
func (s Set) Distinct() (groups []Group) {
	for _, g := range s {
		if g.Path != "" && !slices.Contains(groups, g) {
			groups = append(groups, g)
		}
	}
	return groups
}
