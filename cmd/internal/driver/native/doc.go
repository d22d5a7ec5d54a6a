// Package native keeps sandboxes in namespaces of this machine's kernel, with no engine and no root.
// docs/native.md describes its files.
//
// A sandbox is a record and the generation that the record names. A change builds another generation beside
// it and then renames a new record into place. A mark is set meanwhile, by which a later command finds what a kill has left.
package native

// Name is what --driver takes.
const Name = "native"

// Name implements sandbox.Driver.
func (*Driver) Name() string { return Name }
