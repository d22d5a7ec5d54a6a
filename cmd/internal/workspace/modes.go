package workspace

import (
	"slices"
	"syscall"

	"a13n-sandbox/proto/nofollow"
)

// The modes in Git's index.
const (
	gitExecutable = syscall.S_IFREG | 0o755
	gitLink       = syscall.S_IFLNK
)

// Restore gives a file what Windows cannot show of it. Git's index knows whether it is executable, and whether it only
// stands in for a link. On any other system it does nothing.
func (s *Source) Restore(e Entry) {
	const longestTarget = 4095
	if nofollow.HasModes || !e.IsRegular() {
		return
	}
	mode, isTracked := s.tracker.modeOf(e.Path)
	if e.HasMode = isTracked; mode == gitExecutable {
		e.Mode |= 0o111
	} else if mode == gitLink && e.Content == nil && e.Size <= longestTarget {
		if target, _ := readStart(openUnlinked, e.Path, e.Size); len(target) > 0 && !slices.Contains(target, 0) {
			e.Mode, e.Target = syscall.S_IFLNK|0o777, string(target)
		}
	}
}
