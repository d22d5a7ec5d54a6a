package autorun

import (
	"os"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/subpath"
)

// linkDepth is how far into a folder such as .claude to look for links. ~/.cargo is too large to search whole.
const linkDepth = 3

// A Guard adds to the list of names what this machine's links and Git settings make of it:
// with .git/hooks/pre-commit a link to scripts/check, that script runs unasked too.
//
// Its paths are absolute and have no link in them.
type Guard struct {
	base string
	// targets are run by tools, with all that is in them, and waypoints lead to one. Both are folded.
	targets, waypoints map[string]bool
	looked             map[string]bool
}

// NewGuard returns a Guard for someone who works in the directory base. Base and its
// parents match no name, so a project can lie in a folder such as ~/.cursor.
func NewGuard(base string) *Guard {
	return &Guard{base: base, targets: map[string]bool{}, waypoints: map[string]bool{}, looked: map[string]bool{}}
}

// Covers returns path, or the folder around it, if tools run that unasked.
func (g *Guard) Covers(path string, isLink bool) (covered string, found bool) {
	folded := Fold(path)
	names := strings.Split(folded, "/")
	leading := func(count int) string { return strings.Join(strings.Split(path, "/")[:count], "/") }
	skipped := 0
	if subpath.Within(g.base, path) {
		skipped = strings.Count(strings.TrimSuffix(g.base, "/"), "/") + 1
	}
	if count := match(names[skipped:], isLink); count > 0 {
		return leading(skipped + count), true
	}
	for count, above := len(names), folded; count > 1; count, above = count-1, above[:strings.LastIndexByte(above, '/')] {
		if g.targets[above] {
			return leading(count), true
		}
	}
	return path, isLink && g.waypoints[folded]
}

// Look learns from what lies directly in directory and in each of its parents.
func (g *Guard) Look(directory string) {
	for ; !g.looked[directory]; directory = hostpath.Dir(directory) {
		g.scan(directory)
	}
}

// Survey learns from all of a project.
func (g *Guard) Survey(directory string) {
	for _, entry := range g.scan(directory) {
		if entry.IsDir() && entry.Name() != "node_modules" && match([]string{foldName(entry.Name())}, false) == 0 {
			g.Survey(hostpath.Join(directory, entry.Name()))
		}
	}
}

func (g *Guard) scan(directory string) []os.DirEntry {
	entries, _ := os.ReadDir(directory) // no tool of the user's reads what the user cannot
	if g.looked[directory] {
		return entries
	}
	g.looked[directory] = true
	for _, entry := range entries {
		path, name := hostpath.Join(directory, entry.Name()), foldName(entry.Name())
		if name == ".git" {
			for _, run := range workspace.RunByGit(directory) {
				g.add(run, linkDepth)
			}
			continue
		}
		for _, r := range rules()[name] {
			if !r.isException {
				g.add(hostpath.Join(path, hostpath.Join(r.rest...)), linkDepth)
			}
		}
	}
	return entries
}

// add guards where path leads, and where the links in it lead.
func (g *Guard) add(path string, depth int) {
	reached, passed := hostpath.Follow(path)
	if _, covered := g.Covers(reached, false); !covered {
		if subpath.Within(reached, g.base) {
			return
		}
		g.targets[Fold(reached)] = true
	}
	for _, step := range passed {
		g.waypoints[Fold(step)] = true
	}
	if depth == 0 {
		return
	}
	entries, _ := os.ReadDir(reached) // most are files
	for _, entry := range entries {
		inner := hostpath.Join(reached, entry.Name())
		if _, covered := g.Covers(inner, false); covered && !entry.Type().IsRegular() {
			g.add(inner, depth-1)
		}
	}
}
