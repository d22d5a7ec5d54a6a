// Package overlay carries the changes in a Session's overlays to another Session.
//
// The archive is an OCI layer: a tar stream with names relative to "/", in which
// an empty ".wh.NAME" deletes NAME, and ".wh..wh..opq" hides all that its directory
// had. A marker comes before the entries that take the place of what it hides. A
// real file whose name starts with ".wh." has the PAX record A13N.literal=1.
package overlay

import (
	"os"
	"path"
	"strconv"
)

const (
	whiteoutPrefix = ".wh."
	opaqueMarker   = ".wh..wh..opq"
	literalRecord  = "A13N.literal"
)

// A Layer is one overlay, mounted with userxattr.
type Layer struct {
	// Path is where it is mounted.
	Path string
	// Upper is the directory that has its changes. O_PATH is enough.
	Upper *os.File
}

// name returns what an archive calls the layer's top.
func (l Layer) name() string { return path.Join(".", l.Path) }

// pathOf names a descriptor for a call that does not accept O_PATH descriptors.
func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }
