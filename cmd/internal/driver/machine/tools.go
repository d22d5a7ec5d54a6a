package machine

import (
	"os"
	"slices"

	"a13n-sandbox/cmd/internal/usertools"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// showTools returns the variables that the user's tools need, and adds their credentials to found.
func (s *view) showTools(found findings) (variables map[string]string, _ error) {
	needs, err := usertools.AddTo(s)
	s.notes = append(s.notes, needs.Notes...)
	for _, credentials := range needs.Credentials {
		for _, path := range credentials.Paths() {
			if !slices.Contains(s.Include, path) {
				found.replacements[path] = nil
			}
		}
	}
	// An archive has every overlay, and could then be imported only where there are the same tools.
	if !s.Archives {
		for _, shims := range needs.Shims {
			s.addShims(shims)
		}
	}
	return needs.Variables, err
}

// addShims leaves alone what the user has mounted by itself, or made writable.
func (s *view) addShims(directory string) {
	if resolveDirectory(directory) != directory {
		return
	}
	for _, place := range s.placesOf(directory) {
		if _, mount := s.behind(place); mount.GetDestination() != place && (mount == nil || mount.GetReadOnly()) {
			s.shims = append(s.shims, &eipv1.BindMount{Source: directory, Destination: place, ReadOnly: true})
		}
	}
}

// Finds implements usertools.View.
func (s *view) Finds(path string) bool { return s.finds(s.wish, path) }

// HoldsHidden implements usertools.View.
func (s *view) HoldsHidden(directory string) bool {
	return isSandboxesOwn(directory) || holdsAny(directory, slices.Concat(s.wish.homes, scratchDirectories, []string{s.wish.temporary}))
}

// Show implements usertools.View.
func (s *view) Show(path, source string) bool {
	info, err := os.Stat(source)
	usable := err == nil && (info.Mode().IsRegular() || info.IsDir() && s.wish.canEnter(source))
	if !usable || inAny(s.wish.withheld, source) {
		return false
	}
	before := len(s.mounts)
	if s.show(s.wish, source); s.sourceOf(path) == "" && !s.isInPayload(path) && !s.Finds(path) {
		s.mounts = append(s.mounts, &eipv1.BindMount{Source: source, Destination: path, ReadOnly: true})
	}
	if len(s.mounts) > before {
		s.tools = append(s.tools, path)
	}
	return true
}
