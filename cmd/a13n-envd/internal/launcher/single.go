package launcher

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// aptSettings is read before the image's own, which can override it.
const aptSettings = "/etc/apt/apt.conf.d/00-a13n-one-uid"

const aptStaysRoot = `// This sandbox has one UID, so apt cannot download as another account.
APT::Sandbox::User "root";
`

// hasSingleID reports whether this user namespace maps root and no other UID.
func hasSingleID() (bool, error) {
	text, err := os.ReadFile("/proc/self/uid_map")
	fields := strings.Fields(string(text))
	return len(fields) == 3 && fields[0] == "0" && fields[2] == "1", err
}

// keepAptRoot gives an image that has apt the aptSettings. They lie in a layer that no checkpoint or export has.
// A variable would not do, since sudo and many scripts clear the environment.
func (s *sandbox) keepAptRoot() error {
	_, err := s.keep(openPath(s.image, path.Dir(aptSettings), unix.O_DIRECTORY, unix.RESOLVE_IN_ROOT|unix.RESOLVE_NO_SYMLINKS))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return err
	}
	if err := os.MkdirAll(belowImage+path.Dir(aptSettings), 0o755); err != nil {
		return err
	}
	return os.WriteFile(belowImage+aptSettings, []byte(aptStaysRoot), 0o644)
}
