package sandbox

import "context"

// noteName lies in a directory of the Folder, so a fork does not get it.
const noteName = "note/note"

// A NoteKeeper is a Place that keeps a note itself, for a driver whose sandboxes outlast this machine's files.
type NoteKeeper interface {
	Note(ctx context.Context) ([]byte, error)
	SetNote(ctx context.Context, note []byte) error
}

// Note returns what a face has stored with the sandbox, or nil. Nothing in the sandbox can read it.
func (s *Sandbox) Note(ctx context.Context) ([]byte, error) {
	if keeper, ok := s.place.(NoteKeeper); ok {
		return keeper.Note(ctx)
	}
	return s.Folder().Read(noteName)
}

// SetNote replaces the note in one step.
func (s *Sandbox) SetNote(ctx context.Context, note []byte) error {
	return s.use(ctx, func() error {
		if keeper, ok := s.place.(NoteKeeper); ok {
			return keeper.SetNote(ctx, note)
		}
		return s.Folder().Write(noteName, note)
	})
}
