// Package hostfs is all of this machine's file system that an agent can name.
//
// A path is opened through an [os.Root], and from there on by descriptor, so
// that no link leads out of a folder, even one that is put in place meanwhile.
package hostfs

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/subpath"
)

// An Offer is a directory, as the operator names it.
type Offer struct {
	Path     string
	Writable bool
}

// A Folder is an Offer that has been opened.
type Folder struct {
	// Path is absolute, and has no link in it.
	Path     string
	Writable bool

	// given is the absolute path as the operator wrote it, which an agent may know it by.
	given string
	root  *os.Root
}

// Folders are what is offered. Relative paths start in the first.
type Folders []*Folder

// Open opens the folders. The caller closes them.
func Open(offers ...Offer) (Folders, error) {
	for _, inner := range offers {
		path, _ := hostpath.Abs(inner.Path) // opening will say what is wrong with it
		for _, outer := range offers {
			if outer.Writable && !inner.Writable && reaches(outer.Path, path) {
				return nil, fmt.Errorf("%q cannot be read-only: it is in %q, which is writable", inner.Path, outer.Path)
			}
		}
	}
	var folders Folders
	for _, offer := range offers {
		folder, err := openFolder(offer)
		if err != nil {
			folders.Close()
			return nil, fmt.Errorf("cannot offer the folder %q: %w", offer.Path, err)
		}
		folders = append(folders, folder)
	}
	return folders, nil
}

func openFolder(offer Offer) (f *Folder, err error) {
	if offer.Path == "" {
		return nil, errors.New("the path is empty")
	}
	f = &Folder{Writable: offer.Writable}
	if f.given, err = hostpath.Abs(offer.Path); err != nil {
		return nil, err
	}
	if f.Path, err = hostpath.Real(f.given); err != nil {
		return nil, err
	}
	f.root, err = os.OpenRoot(f.Path)
	return f, err
}

// Close releases the folders.
func (fs Folders) Close() {
	for _, f := range fs {
		_ = f.root.Close() // only read
	}
}

// HoldsHome reports whether directory is the root, a home directory of the user's, or above one.
func HoldsHome(directory string) bool {
	homes := []string{filepath.VolumeName(directory) + "/", hostpath.Home()}
	if account, err := user.Current(); err == nil {
		homes = append(homes, account.HomeDir)
	}
	return slices.ContainsFunc(homes, func(home string) bool { return home != "" && reaches(directory, home) })
}

// WhyNoDefault says why the current directory is not offered unasked, or returns "". Some clients start a server in their own folder.
func WhyNoDefault(current string) string {
	current, _ = hostpath.Follow(current)
	if HoldsHome(current) {
		return "it is or holds the home directory"
	}
	// Such as /tmp, where the sockets of ssh-agent and tmux lie.
	if info, err := os.Stat(current); err == nil && info.Mode()&os.ModeSticky != 0 {
		return "it is shared by all programs"
	}
	// Agents keep their worktrees in places such as ~/.cursor/worktrees.
	for _, home := range hostpath.Homes(current) {
		for tree := current; hostpath.IsInDotFolder(home, hostpath.Dir(tree)); tree = hostpath.Dir(tree) {
			if _, err := os.Lstat(hostpath.Join(tree, ".git")); err == nil {
				return ""
			}
		}
	}
	return hostpath.WhyNoProject(current)
}

// reaches reports whether path leads into directory. It compares files, since a bind mount or another
// case gives a directory a second name that no link explains.
func reaches(directory, path string) bool {
	outer, err := os.Stat(directory)
	if err != nil {
		return false
	}
	if resolved, err := hostpath.Real(path); err == nil {
		path = resolved
	}
	for ; ; path = hostpath.Dir(path) {
		if info, err := os.Stat(path); err == nil && os.SameFile(outer, info) {
			return true
		} else if path == hostpath.Dir(path) {
			return false
		}
	}
}

// A Place is a name in a Folder. It need not exist.
type Place struct {
	Folder *Folder
	// Name is relative to the folder.
	Name string
}

func (p Place) String() string { return hostpath.Join(p.Folder.Path, p.Name) }

// Locate finds the folder that has unsafePath, a writable one if it can. It asks
// the file system nothing, so a refusal tells nothing of what is outside.
func (fs Folders) Locate(unsafePath string) (Place, error) {
	if len(fs) == 0 {
		return Place{}, errors.New("this server offers no folder of the host: its operator can name one with --folder")
	}
	path := hostpath.Clean(unsafePath)
	if !filepath.IsAbs(path) {
		path = hostpath.Join(fs[0].Path, path)
	}
	var (
		offered []string
		found   Place
	)
	for _, folder := range fs {
		for _, base := range []string{folder.Path, folder.given} {
			if name, isWithin := subpath.Name(base, path); isWithin && (found.Folder == nil || folder.Writable && !found.Folder.Writable) {
				found = Place{folder, name}
			}
		}
		offered = append(offered, folder.Path)
	}
	if found.Folder != nil {
		return found, nil
	}
	return Place{}, fmt.Errorf("%q is outside the host's folders that this server offers, %q: its operator can add one with --folder", unsafePath, offered)
}

// Shows reports whether the file that an absolute path leads to is in a folder.
func (fs Folders) Shows(path string) bool {
	return slices.ContainsFunc(fs, func(f *Folder) bool { return reaches(f.Path, path) })
}

// CanChange reports whether the file at an absolute path, or a link on the way to it, is in a writable folder.
func (fs Folders) CanChange(path string) bool {
	// Some programs take ".." out of a path before they use it.
	_, asWritten := hostpath.Follow(path)
	_, cleaned := hostpath.Follow(hostpath.Clean(path))
	return slices.ContainsFunc(append(asWritten, cleaned...), func(step string) bool {
		return slices.ContainsFunc(fs, func(f *Folder) bool { return f.Writable && reaches(f.Path, step) })
	})
}
