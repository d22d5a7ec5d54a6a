package history

import "golang.org/x/sys/unix"

// traces records where a hard link may have been made, written through and removed since the last pass.
// Such a write is reported only under the removed name, so it takes a scan to find the changed file.
// inotify does not distinguish a link from a new file, so every name that appears and disappears counts.
type traces struct {
	arrived map[notice]bool
	// leaving has the directory of each arrived name that was then renamed, by the rename's cookie.
	// The entry is deleted if the name reappears in a watched directory.
	leaving map[uint32]*directory
	// places are the directories in which an arrived name was removed or replaced.
	// They also include those with a new subdirectory, in which a link could appear and disappear before it is watched.
	places map[*directory]bool
}

func newTraces() traces {
	return traces{map[notice]bool{}, map[uint32]*directory{}, map[*directory]bool{}}
}

// note records an inotify event.
// isLive is false for an upper layer's event, which only repeats the live directory's unless it is about a directory.
func (t traces) note(at notice, mask, cookie uint32, isLive bool) {
	arrives := mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0
	switch {
	case arrives && mask&unix.IN_ISDIR != 0:
		t.places[at.directory] = true
	case !isLive:
	case mask&(unix.IN_DELETE|unix.IN_MOVED_TO) != 0 && t.arrived[at]:
		t.places[at.directory] = true
	case mask&unix.IN_MOVED_FROM != 0 && t.arrived[at]:
		t.leaving[cookie] = at.directory
	case arrives:
		t.arrived[at] = true
		delete(t.leaving, cookie)
	}
}

// doubted returns the directories whose trees need a scan. A hard link cannot lead out of its mount, and so not to another tree.
func (t traces) doubted() (directories []*directory) {
	for d := range t.places {
		directories = append(directories, d)
	}
	for _, d := range t.leaving {
		directories = append(directories, d)
	}
	return directories
}
