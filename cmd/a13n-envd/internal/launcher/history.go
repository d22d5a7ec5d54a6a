package launcher

import (
	"cmp"
	"path"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/daemon/config"
	"a13n-sandbox/session"
)

// These are in the daemon's root. Each Session has a /dev of its own, and so never sees them.
const (
	historyDirectory = "/dev/.a13n-history"
	hookDirectory    = "/dev/.a13n-hook"
	imageDirectory   = "/dev/.a13n-image"
)

// offerHistory prepares the mounts and the settings for the history. It runs in the generation's directory, after makeMounts.
func (s *sandbox) offerHistory(settings *config.Config) (err error) {
	if s.Steps == nil {
		return nil
	}
	history := &settings.Daemon.Sessions.History
	history.Directory, history.Workspace, history.Home = historyDirectory, workspacePath, s.Steps.Home
	if s.hasHook() {
		history.HookDirectory = hookDirectory
		if err := s.showSelf(path.Join(hookDirectory, path.Base(session.HookProgram))); err != nil {
			return err
		}
	}
	if err := makeIfMissing(launch.History, 0o700); err != nil {
		return err
	}
	if s.shown[historyDirectory], err = s.keep(cloneTree(launch.History)); err != nil || s.Machine != nil {
		return err
	}
	history.Image, history.Upper = imageDirectory, launch.UpperDirectory
	if s.shown[imageDirectory], err = s.keep(newFilesystem("overlay", inert|unix.MOUNT_ATTR_RDONLY, s.lowerLayers(), option{name: "userxattr"})); err != nil {
		return err
	}
	if s.shown[launch.UpperDirectory], err = s.keep(cloneTree(launch.Upper)); err != nil {
		return err
	}
	return makeReadOnly(s.shown[launch.UpperDirectory])
}

// historyCapabilities returns the capabilities that the daemon of a Machine keeps, to read and restore an entry of any mode.
// Its user namespace has one ID, so they apply only to files that it owns, and could chmod anyway.
func (s *sandbox) historyCapabilities() uint32 {
	if s.Steps == nil {
		return 0
	}
	return 1 << unix.CAP_DAC_OVERRIDE
}

func (s *sandbox) hasHook() bool { return s.Steps != nil && s.Steps.HasHook }

// showSelf mounts this program read-only at point, so that the daemon need not copy it.
func (s *sandbox) showSelf(point string) (err error) {
	if s.shown[point], err = s.keep(cloneTree("/proc/self/exe")); err != nil {
		return err
	}
	return makeReadOnly(s.shown[point])
}

// makeHookPoints makes the files on which a Session mounts the hook, and moves aside any directory that root has put there.
func (s *sandbox) makeHookPoints() error {
	if !s.hasHook() || s.Machine != nil {
		return nil
	}
	return cmp.Or(ensureFile(session.HookProgram), ensureFile(session.HookSocket))
}
