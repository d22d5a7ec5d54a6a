// Package hostnames finds the names of a sandbox's that a folder of this machine cannot take: those that its file system
// cannot hold, and those that it would take for another, as it does if it ignores case or normalises Unicode.
//
// One machine can have several file systems, and ext4 and NTFS fold case by directory. So a doubtful name is tried where it
// is to be, in a temporary directory. Most copies have none, and only list the directories that they write in.
package hostnames

import (
	"fmt"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/autorun"
	"a13n-sandbox/proto/nofollow"
)

// A Refusal says why a name cannot be written.
type Refusal struct {
	// Name is relative to the folder.
	Name string
	// Clash says that it is taken for another name. Otherwise it cannot be held.
	Clash bool
	why   string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("this machine cannot take the name %.256q: %s", r.Name, r.why)
}

// CheckPath refuses a path of the sandbox's that this system would read as another, such as a\..\b on Windows. It asks no file system.
func CheckPath(name string) error {
	if runtime.GOOS != "windows" {
		return nil
	}
	for base := range strings.SplitSeq(name, "/") {
		if err := nofollow.CheckWindowsName(base); err != nil && base != "." {
			return &Refusal{Name: name, why: err.Error()}
		}
	}
	return nil
}

// Refusals are by name. One of a directory holds for all that is in it.
type Refusals map[string]*Refusal

// Of returns nil for a name that can be written.
func (r Refusals) Of(name string) *Refusal {
	for ; len(r) > 0 && name != "."; name = path.Dir(name) {
		if refusal := r[name]; refusal != nil {
			return refusal
		}
	}
	return nil
}

// Check judges the names that are to be written in folder, with the directories on their way. They are clean, and relative to it.
// givesWay tells of an entry that is there whether another spelling of its name may take its place.
func Check(folder string, names []string, givesWay func(name string) bool) (Refusals, error) {
	c := &check{folder: folder, givesWay: givesWay, arriving: map[string][]string{}, refusals: Refusals{}}
	seen := map[string]bool{".": true}
	for _, name := range names {
		for ; !seen[name]; name = path.Dir(name) {
			seen[name], c.arriving[path.Dir(name)] = true, append(c.arriving[path.Dir(name)], path.Base(name))
		}
	}
	return c.refusals, c.directory(".", ".", nil)
}

type check struct {
	folder   string
	givesWay func(name string) bool
	// arriving has the names of each directory's entries.
	arriving map[string][]string
	refusals Refusals
}

// directory judges what arrives in name. here is what the folder calls that, or "" if it is new, and then lies in nearest.
func (c *check) directory(name, here string, nearest *site) error {
	bases := c.arriving[name]
	if bases == nil {
		return nil
	}
	var listed listing
	if here != "" {
		nearest = &site{path: c.folder + "/" + here, holds: map[string]bool{}}
		listed = list(nearest.path)
	}
	if err := c.newNames(name, slices.DeleteFunc(slices.Clone(bases), func(base string) bool { return listed.has[base] }), nearest); err != nil {
		return err
	}
	for _, base := range bases {
		inner := path.Join(name, base)
		if c.refusals[inner] != nil {
			continue
		}
		taken, isTaken := listed.spelling(base)
		if isTaken && taken != base && (taken == "" || slices.Contains(bases, taken) || !c.givesWay(path.Join(here, taken))) {
			c.refuseClash(inner, taken)
			continue
		}
		there := path.Join(here, taken)
		if !isTaken || c.arriving[inner] == nil || !isDirectory(c.folder+"/"+there) {
			there = ""
		}
		if err := c.directory(inner, there, nearest); err != nil {
			return err
		}
	}
	return nil
}

// newNames judges those of a directory's that it does not list yet: each alone, and then against each other.
func (c *check) newNames(directory string, bases []string, nearest *site) error {
	alike := map[string][]string{}
	for _, base := range bases {
		why, err := nearest.whyNot(base)
		if err != nil {
			return err
		} else if why != "" {
			name := path.Join(directory, base)
			c.refusals[name] = &Refusal{Name: name, why: why}
		} else {
			folded := autorun.Fold(base)
			alike[folded] = append(alike[folded], base)
		}
	}
	for _, group := range alike {
		clashes, err := nearest.clashes(group)
		if err != nil {
			return err
		}
		for base, other := range clashes {
			c.refuseClash(path.Join(directory, base), other)
		}
	}
	return nil
}

// refuseClash takes "" for another name that is not known.
func (c *check) refuseClash(name, other string) {
	why := "it is the short name of another file"
	if other != "" {
		why = fmt.Sprintf("it is the same as %.256q here", other)
	}
	c.refusals[name] = &Refusal{Name: name, Clash: true, why: why}
}

func isDirectory(path string) bool {
	stat, err := nofollow.Lstat(path)
	return err == nil && stat.IsDir()
}

// A listing is what a directory has. The zero value is that of a new one.
type listing struct {
	path string
	has  map[string]bool
}

// list returns the zero value for a directory that cannot be read, whose spellings are then unknown.
func list(path string) listing {
	directory, err := os.Open(path)
	if err != nil {
		return listing{}
	}
	defer directory.Close()
	names, _ := directory.Readdirnames(0) // an entry that is missed is then refused as another's name
	l := listing{path, make(map[string]bool, len(names))}
	for _, name := range names {
		l.has[name] = true
	}
	return l
}

// spelling reports whether base leads to an entry, and returns what that is listed as. It returns "" for a short name, such as GIT~1.
func (l listing) spelling(base string) (listed string, isTaken bool) {
	if l.has == nil || l.has[base] {
		return base, l.has[base]
	} else if _, err := nofollow.Lstat(l.path + "/" + base); err != nil {
		return "", false
	}
	for _, name := range slices.Sorted(maps.Keys(l.has)) {
		if autorun.Fold(name) == autorun.Fold(base) {
			return name, true
		}
	}
	return "", true
}
