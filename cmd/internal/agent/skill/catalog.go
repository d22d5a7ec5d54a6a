// Package skill reads a catalog of agent skills, and keeps it as it was read for each clean room.
package skill

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// Manifest is the file that makes a directory a skill.
	Manifest = "SKILL.md"
	// maxDepth is how far below a folder of skills one may lie.
	maxDepth = 3
	// maxProblems are named at once.
	maxProblems = 20
)

// A Skill has been read whole.
type Skill struct {
	Name, Description string
	// Directory is where it was read from, and Location the folder in which it was found.
	Directory, Location string

	files  []file
	digest [sha256.Size]byte
}

// A Catalog has skills of distinct names: by location, and within one by directory.
type Catalog struct {
	Skills []Skill
	// Ignored are the directories among the skills that hold none.
	Ignored []string
	// Credentials are the files that were left out of skills.
	Credentials []string
}

// Load reads each location, which is a skill or a folder of them. Its error names each bad skill, with the cause.
func Load(ctx context.Context, locations []string) (*Catalog, error) {
	l := &loader{ctx: ctx, byName: map[string]int{}, room: room{maxBytes, maxEntries}}
	for _, location := range locations {
		if info, err := os.Stat(location); err != nil {
			l.problems = append(l.problems, err)
		} else if l.location = location; !info.IsDir() {
			l.problems = append(l.problems, fmt.Errorf("%q is no directory: name a skill's folder, or one that holds skills", location))
		} else if !l.search(location, 0) {
			l.Ignored = append(l.Ignored, location)
		}
	}
	if more := len(l.problems) - maxProblems; more > 0 {
		l.problems = append(l.problems[:maxProblems], fmt.Errorf("and %d more", more))
	}
	if err := errors.Join(l.problems...); err != nil {
		return nil, err
	} else if len(l.Skills) == 0 {
		return nil, fmt.Errorf("there is no skill in %q: a skill is a directory with a %s", locations, Manifest)
	}
	return &l.Catalog, nil
}

type loader struct {
	Catalog
	ctx      context.Context
	location string
	room     room
	// byName has each skill's index, by its name in lower case.
	byName   map[string]int
	problems []error
}

// search reports whether directory is or holds a skill, good or bad.
func (l *loader) search(directory string, depth int) (found bool) {
	entries, err := os.ReadDir(directory)
	if err != nil {
		l.problems = append(l.problems, err)
		return true
	}
	isManifest := func(entry fs.DirEntry) bool { return entry.Name() == Manifest }
	if slices.ContainsFunc(entries, isManifest) {
		l.add(directory)
		return true
	}
	var empty []string
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(directory, entry.Name())
		if strings.EqualFold(strings.TrimSuffix(name, ".txt"), Manifest) {
			l.problems = append(l.problems, fmt.Errorf("%q must be named %s, or agents do not find it", path, Manifest))
			return true
		}
		if name[0] == '.' || name == "__MACOSX" || name == "node_modules" || depth == maxDepth || entry.Type().IsRegular() {
			continue
		}
		switch info, err := os.Stat(path); {
		case err != nil && depth == 0:
			l.problems, found = append(l.problems, fmt.Errorf("the link %q leads nowhere", path)), true
		case err != nil || !info.IsDir():
		case l.search(path, depth+1):
			found = true
		default:
			empty = append(empty, path)
		}
	}
	if found {
		l.Ignored = append(l.Ignored, empty...)
	}
	return found
}

func (l *loader) add(directory string) {
	if l.room.isExceeded() {
		return // that has been said
	}
	s := Skill{Directory: directory, Location: l.location}
	credentials, err := s.read(l.ctx, &l.room)
	if err != nil {
		l.problems = append(l.problems, fmt.Errorf("the skill in %q: %w", directory, err))
		return
	}
	if i, taken := l.byName[strings.ToLower(s.Name)]; taken {
		// Installers link one skill into the folders of several agents.
		if l.Skills[i].digest != s.digest {
			l.problems = append(l.problems, fmt.Errorf("the skills in %q and %q differ, and both are named %q", l.Skills[i].Directory, directory, s.Name))
		}
		return
	}
	l.byName[strings.ToLower(s.Name)] = len(l.Skills)
	l.Skills = append(l.Skills, s)
	for _, name := range credentials {
		l.Credentials = append(l.Credentials, filepath.Join(directory, name))
	}
}

// Names returns those of the skills, in order.
func (c *Catalog) Names() []string {
	names := make([]string, len(c.Skills))
	for i, s := range c.Skills {
		names[i] = s.Name
	}
	return names
}

// Digest stands for the skills' order and all their files, and not for where they lie or when they were written.
func (c *Catalog) Digest() string {
	hash := sha256.New()
	for _, s := range c.Skills {
		hash.Write(s.digest[:])
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}
