package hostfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/windows"
)

// An Owner is an account, by its SID.
type Owner string

const system, administrators, creatorOwner, ownerRights Owner = "S-1-5-18", "S-1-5-32-544", "S-1-3-0", "S-1-3-4"

// self is empty if it cannot be told, which no file's owner is.
var self = sync.OnceValue(func() Owner {
	account, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return ""
	}
	return Owner(account.User.Sid.String())
})

// IsTrusted reports whether o is the user, or an account that could act as the user anyway.
func (o Owner) IsTrusted() bool { return slices.Contains([]Owner{self(), system, administrators}, o) }

// OwnerOf returns whose the file at path is.
func OwnerOf(path string) (Owner, error) {
	security, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.OWNER_SECURITY_INFORMATION)
	if err != nil {
		return "", err
	}
	owner, _, err := security.Owner()
	if err != nil || owner == nil {
		return "", cmp.Or(err, errors.New("its file system keeps no owners"))
	}
	return Owner(owner.String()), nil
}

// MkdirAll makes the directories that are missing, so that only the user can enter them. What is made in them inherits that.
func MkdirAll(path string) error {
	path = filepath.Clean(path)
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil
	} else if parent := filepath.Dir(path); parent != path {
		if err := MkdirAll(parent); err != nil {
			return err
		}
	}
	security, err := windows.SecurityDescriptorFromString(fmt.Sprintf("D:P(A;OICI;FA;;;%s)(A;OICI;FA;;;%s)", self(), system))
	wide, nameErr := windows.UTF16PtrFromString(path)
	if err = cmp.Or(err, nameErr); err == nil {
		attributes := windows.SecurityAttributes{SecurityDescriptor: security}
		attributes.Length = uint32(unsafe.Sizeof(attributes))
		err = windows.CreateDirectory(wide, &attributes)
	}
	if info, failure := os.Stat(path); failure == nil && info.IsDir() { // another process may have been faster
		return nil
	}
	return &fs.PathError{Op: "mkdir", Path: path, Err: err}
}

// CheckWriters refuses a file or a directory that anyone but the user and the administrators can write. subject is what the error calls it.
func CheckWriters(subject, path string, _ fs.FileInfo) error {
	const (
		deleteChild = 0x40
		writing     = windows.FILE_WRITE_DATA | windows.FILE_APPEND_DATA | deleteChild | windows.DELETE |
			windows.WRITE_DAC | windows.WRITE_OWNER | windows.GENERIC_WRITE | windows.GENERIC_ALL
	)
	if owner, err := OwnerOf(path); err != nil {
		return err
	} else if !owner.IsTrusted() {
		return fmt.Errorf("%s belongs to another account (%s)", subject, owner)
	}
	security, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return err
	}
	list, _, err := security.DACL()
	if err != nil || list == nil {
		return fmt.Errorf("other accounts can write to %s, which has no access list", subject)
	}
	for i := range uint32(list.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(list, i, &entry); err != nil {
			return err
		}
		if entry.Header.AceType != windows.ACCESS_ALLOWED_ACE_TYPE || entry.Header.AceFlags&windows.INHERIT_ONLY_ACE != 0 || entry.Mask&writing == 0 {
			continue
		}
		if who := Owner((*windows.SID)(unsafe.Pointer(&entry.SidStart)).String()); !who.IsTrusted() && who != creatorOwner && who != ownerRights {
			return fmt.Errorf("other accounts can write to %s: run icacls on that, with /remove:g *%s", subject, who)
		}
	}
	return nil
}
