// Package userns runs programs and functions as the root of a user namespace, which is never the machine's root.
//
// a13n-envd links it, so it imports little. Off Linux, [Find] refuses.
package userns

import (
	"fmt"
	"os"
)

// A Kind says where a Mapping's IDs come from.
type Kind string

// The kinds.
const (
	// Root is for the machine's root. Every ID comes from a range, so the namespace can use no file that is root's alone.
	Root Kind = "root"
	// Range makes the user [UserID], and takes every other ID from /etc/subuid and /etc/subgid.
	Range Kind = "range"
	// Single makes the user root, and has no other ID.
	Single Kind = "single"
)

// UserID is the UID and the GID that the user has inside a Range.
const UserID = 1000

// An Extent is a line of a uid_map or a gid_map.
type Extent struct {
	Inside  uint32 `json:"inside"`
	Outside uint32 `json:"outside"`
	Count   uint32 `json:"count"`
}

// Extents are a whole uid_map or gid_map.
type Extents []Extent

// Outside returns the machine's number for an ID of the namespace.
func (e Extents) Outside(inside uint32) (outside uint32, mapped bool) {
	for _, extent := range e {
		if inside >= extent.Inside && inside-extent.Inside < extent.Count {
			return extent.Outside + inside - extent.Inside, true
		}
	}
	return 0, false
}

// A Mapping gives the IDs of all of one user's namespaces.
type Mapping struct {
	Kind Kind    `json:"kind"`
	UIDs Extents `json:"uids"`
	GIDs Extents `json:"gids"`
	// WhySingle names the cause and the remedy, if Kind is Single.
	WhySingle string `json:"-"`
}

// WithoutRange returns the Single of a user who has a Range. Any other Mapping stays as it is.
func (m Mapping) WithoutRange() Mapping {
	if m.Kind != Range {
		return m
	}
	uid, _ := m.UIDs.Outside(UserID)
	gid, _ := m.GIDs.Outside(UserID)
	return Mapping{Kind: Single, UIDs: Extents{{0, uid, 1}}, GIDs: Extents{{0, gid, 1}}}
}

// WithoutRoot returns a Mapping whose one ID is [UserID], and owns what m's root does. m is no Range.
// It serves only to start a program, which has root's capabilities until it calls DropCapabilities.
func (m Mapping) WithoutRoot() Mapping {
	uid, _ := m.UIDs.Outside(0)
	gid, _ := m.GIDs.Outside(0)
	return Mapping{Kind: m.Kind, UIDs: Extents{{UserID, uid, 1}}, GIDs: Extents{{UserID, gid, 1}}}
}

// Key is a file name that two Mappings share only if a file has the same owner in both.
func (m Mapping) Key() string {
	uid, _ := m.UIDs.Outside(0)
	gid, _ := m.GIDs.Outside(0)
	key := fmt.Sprintf("%s-%d-%d", m.Kind, uid, gid)
	if m.Kind == Range {
		uid, _ = m.UIDs.Outside(UserID)
		gid, _ = m.GIDs.Outside(UserID)
		key += fmt.Sprintf("-%d-%d", uid, gid)
	}
	return key
}

// Give lets the namespace's root use a file or directory that the user has made. The user can still use it too.
func (m Mapping) Give(path string) error {
	if m.Kind != Root {
		// A set-group-ID directory may have given it a group that the namespace lacks.
		return os.Lchown(path, -1, os.Getegid())
	}
	uid, _ := m.UIDs.Outside(0)
	gid, _ := m.GIDs.Outside(0)
	return os.Lchown(path, int(uid), int(gid))
}
