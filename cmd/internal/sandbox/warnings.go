package sandbox

import (
	"cmp"
	"fmt"
	"time"
)

// These are what a face shows before it asks for a yes. They are not safe for a terminal.

// HomeWarning is empty unless the home directory is mounted.
func (s Spec) HomeWarning() string {
	const readable = "Your SSH keys and cloud tokens become readable by whatever runs in this sandbox."
	switch s.Home {
	case HomeReadOnly:
		return readable
	case HomeReadWrite:
		return readable + " It can also change the files that your shell runs."
	default:
		return ""
	}
}

// ResetWarning says what [Sandbox.Reset] loses.
func (r Record) ResetWarning() string {
	return fmt.Sprintf("The sandbox %q will be made anew from %q. Its processes end and its files and steps are lost, %s included. Its checkpoints stay.",
		r.Name, cmp.Or(r.Image, r.Preset), Workspace)
}

// DeleteWarning says what [Sandbox.Delete] loses.
func (r Record) DeleteWarning() string {
	return fmt.Sprintf("The sandbox %q will be deleted, with its processes, files and checkpoints.", r.Name)
}

// RollbackWarning says what [Sandbox.Rollback] does. If the engine has lost the sandbox, its settings come from a file, and so facts has them.
func (s *Sandbox) RollbackWarning(to Checkpoint) (text string, facts []Fact) {
	made := to.Created.Local().Format(time.DateTime)
	if s.Err != nil {
		return fmt.Sprintf("The sandbox %q will be brought back from the checkpoint %q of %s, and will expose:", s.Name, to.Tag, made), s.Exposure()
	} else if s.SavesOnlyWorkspace {
		return fmt.Sprintf("The sandbox %q will return to the checkpoint %q of %s. Its processes end, and what has changed outside %s is lost for good.",
			s.Name, to.Tag, made, Workspace), nil
	}
	return fmt.Sprintf("The sandbox %q will return to the checkpoint %q of %s. Its processes end. undo brings back what has changed since, until the next rollback or reset.",
		s.Name, to.Tag, made), nil
}
