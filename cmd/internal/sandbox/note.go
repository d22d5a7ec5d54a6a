package sandbox

import "context"

// noteName lies in a directory of the Folder, so a fork does not get it.
const noteName = "note/note"

// Note returns what a face has stored with the sandbox, or nil. Nothing in the sandbox can read it.
func (s *Sandbox) Note() ([]byte, error) {
	note, _, err := s.kept(s.Folder(), noteName)
	return note, err
}

// SetNote replaces the note in one step.
func (s *Sandbox) SetNote(ctx context.Context, note []byte) error {
	return s.use(ctx, func() error { return s.keep(ctx, noteName, note) })
}

// kept returns nil for what is not there. where is what a message calls it.
func (r Record) kept(folder Folder, name string) (content []byte, where string, _ error) {
	if r.Kept != nil {
		return r.Kept[name], "its record's " + name, nil
	}
	content, err := folder.Read(name)
	return content, folder.Path(name), err
}

// keep stores with the sandbox's [Keeper], or else in its Folder. The caller holds the lock.
func (s *Sandbox) keep(ctx context.Context, name string, content []byte) error {
	keeper, ok := s.place.(Keeper)
	if !ok {
		return s.Folder().Write(name, content)
	}
	err := keeper.Keep(ctx, name, content)
	s.Kept = s.place.Record().Kept
	return err
}
