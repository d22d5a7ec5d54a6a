// Package stagefile is for files that must appear whole or not at all, also when
// their writer is killed.
//
// Such a file has no name while it is written, where the system allows that.
// Elsewhere, and for the rename that replaces another file, it has a stage name:
// ".eip-stage-" and 32 hex digits. A [Sweeper] removes those that killed writers left.
//
// Each dir is the descriptor of a directory, which may have O_PATH.
package stagefile

import (
	"crypto/rand"
	"encoding/hex"
	"strings"
)

const prefix = ".eip-stage-"

// An id is spelled out in a stage name. Its first half names the kernel that has
// its lock, or is random if there is no lock. The second half is random.
type id [16]byte

const half = len(id{}) / 2

func newID() (i id) {
	rand.Read(i[:])
	return i
}

func (i id) name() string { return prefix + hex.EncodeToString(i[:]) }

// IsName reports whether name is a stage name, which listings and watches leave out.
func IsName(name string) bool {
	digits, ok := strings.CutPrefix(name, prefix)
	return ok && len(digits) == 2*len(id{}) && strings.Trim(digits, "0123456789abcdef") == ""
}
