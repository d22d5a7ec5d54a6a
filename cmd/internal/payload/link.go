package payload

import (
	"fmt"
	"path/filepath"
	"slices"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/subpath"
)

// linkTarget returns what the copy of a link must hold to lead to the same entry. It refuses one that leads out of the payload.
func (p *Payload) linkTarget(link entry) (string, error) {
	target, err := nofollow.Current.Readlink(link.path)
	if err != nil {
		return "", err
	}
	directory := hostpath.Dir(hostpath.Join(p.base, link.name))
	way := target
	if !filepath.IsAbs(target) {
		way = directory + "/" + target
	}
	reached, passed := hostpath.Follow(way)
	if !p.has(reached) {
		return "", fmt.Errorf("it is a symbolic link to %q, which is not in the payload", target)
	}
	// The copy lies elsewhere, so a way that leaves the payload and comes back would not work there.
	fromBase := passed[max(0, slices.Index(passed, p.base)):]
	if !filepath.IsAbs(target) && !slices.ContainsFunc(fromBase, func(path string) bool { return !p.has(path) }) {
		return target, nil
	}
	return hostpath.Rel(directory, reached)
}

// has reports whether the copy has a place for path: in a selection, or as one of its parents.
func (p *Payload) has(path string) bool {
	return subpath.Within(p.base, path) && slices.ContainsFunc(p.names, func(name string) bool {
		selected := hostpath.Join(p.base, name)
		return subpath.Within(selected, path) || subpath.Within(path, selected)
	})
}
