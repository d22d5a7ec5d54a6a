package sandbox

import "context"

// noteName lies in a directory of the Folder, so a fork does not get it.
const noteName = "note/note"

// Note returns what a face has stored with the sandbox, or nil. Nothing in the sandbox can read it.
func (s *Sandbox) Note() ([]byte, error) { return s.Folder().Read(noteName) }

// SetNote replaces the note in one step.
func (s *Sandbox) SetNote(ctx context.Context, note []byte) error {
	return s.use(ctx, func() error { return s.Folder().Write(noteName, note) })
}
