package claim

import (
	"fmt"
	"os"

	"golang.org/x/sys/windows"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/proto/nofollow"
)

// hold does nothing. Windows locks no directory, but tells whether anyone has it open.
func hold(*os.File) {}

// openDead opens a claim that nobody holds.
func openDead(path string) (*os.File, error) {
	wide, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, err
	}
	const shareNothing = 0
	alone, err := windows.CreateFile(wide, windows.GENERIC_READ, shareNothing, nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return nil, err
	}
	_ = windows.CloseHandle(alone) // it is open
	return openOwn(path)
}

// openOwn refuses a link, and what belongs to another user.
func openOwn(path string) (*os.File, error) {
	stat, err := nofollow.Lstat(path)
	if err != nil {
		return nil, err
	}
	if owner, err := hostfile.OwnerOf(path); err != nil || !owner.IsTrusted() || stat.IsLink() {
		return nil, fmt.Errorf("%s belongs to another user", path)
	}
	return hostfile.OpenFile(path, os.O_RDONLY, 0)
}
