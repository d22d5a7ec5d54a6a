package nofollow

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

const (
	// nameSurrogate is in the tag of each reparse point that stands for another path.
	nameSurrogate = 1 << 29
	// standInAttribute marks a plain file that stands in for a link. Windows' own files that have it are hidden too.
	standInAttribute = windows.FILE_ATTRIBUTE_SYSTEM
	// longestTarget is that of a link on Linux.
	longestTarget = 4095
)

func lstat(path string) (Stat, error) {
	wide, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return Stat{}, err
	}
	handle, err := windows.CreateFile(wide, windows.FILE_READ_ATTRIBUTES, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE|windows.FILE_SHARE_DELETE,
		nil, windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS|windows.FILE_FLAG_OPEN_REPARSE_POINT, 0)
	if err != nil {
		return Stat{}, err
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // only asked
	stat, attributes, err := statOf(syscall.Handle(handle))
	if stat.IsRegular() && attributes&(standInAttribute|windows.FILE_ATTRIBUTE_HIDDEN) == standInAttribute {
		if _, err := readStandIn(path); err == nil {
			stat.Mode = syscall.S_IFLNK | 0o777
		}
	}
	return stat, err
}

func statOf(handle syscall.Handle) (_ Stat, attributes uint32, _ error) {
	var (
		info  syscall.ByHandleFileInformation
		basic struct { // FILE_BASIC_INFO
			created, accessed, written, changed windows.Filetime
			_                                   uint64
		}
		reparse struct{ attributes, tag uint32 } // FILE_ATTRIBUTE_TAG_INFO
	)
	err := syscall.GetFileInformationByHandle(handle, &info)
	if err == nil {
		err = windows.GetFileInformationByHandleEx(windows.Handle(handle), windows.FileBasicInfo, (*byte)(unsafe.Pointer(&basic)), uint32(unsafe.Sizeof(basic)))
	}
	if err == nil && info.FileAttributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0 {
		err = windows.GetFileInformationByHandleEx(windows.Handle(handle), windows.FileAttributeTagInfo, (*byte)(unsafe.Pointer(&reparse)), uint32(unsafe.Sizeof(reparse)))
	}
	if err != nil {
		return Stat{}, 0, err
	}
	stat := Stat{
		Mode: syscall.S_IFREG | 0o644, Size: int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow), Links: uint64(info.NumberOfLinks),
		ID:       ID{uint64(info.VolumeSerialNumber), uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow)},
		Modified: time.Unix(0, basic.written.Nanoseconds()), Changed: time.Unix(0, basic.changed.Nanoseconds()),
	}
	stat.IsReparsePoint = info.FileAttributes&windows.FILE_ATTRIBUTE_REPARSE_POINT != 0
	if basic.changed == (windows.Filetime{}) { // FAT keeps none
		stat.Changed = stat.Modified
	}
	switch {
	case reparse.tag == windows.IO_REPARSE_TAG_SYMLINK, reparse.tag == windows.IO_REPARSE_TAG_MOUNT_POINT:
		stat.Mode = syscall.S_IFLNK | 0o777
	case reparse.tag&nameSurrogate != 0, slices.Contains(specialTags, reparse.tag):
		stat.Mode = syscall.S_IFSOCK
	case info.FileAttributes&windows.FILE_ATTRIBUTE_DIRECTORY != 0:
		stat.Mode = syscall.S_IFDIR | 0o755
	case info.FileAttributes&windows.FILE_ATTRIBUTE_READONLY != 0:
		stat.Mode &^= 0o200
	}
	return stat, info.FileAttributes, nil
}

// specialTags are those of an app's alias, of a socket, and of WSL's FIFOs and devices.
var specialTags = []uint32{0x8000001b, 0x80000023, 0x80000024, 0x80000025, 0x80000026}

// Readlink returns a link's target, with slashes.
func (d Dir) Readlink(name string) (target string, err error) {
	err = d.on(name, func(path string) (err error) {
		if target, err = os.Readlink(path); err == nil {
			target = filepath.ToSlash(target)
		} else if stat, _ := lstat(path); stat.IsLink() {
			target, err = readStandIn(path)
		}
		return err
	})
	return target, err
}

func readStandIn(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	target, err := io.ReadAll(io.LimitReader(file, longestTarget+1))
	if err == nil && (len(target) == 0 || len(target) > longestTarget || slices.Contains(target, 0)) {
		err = syscall.EINVAL
	}
	return string(target), err
}

// Symlink makes name a link to target. Windows must allow that, and know whether the target is a directory. Otherwise a file stands in.
func (d Dir) Symlink(target, name string) error {
	return d.onNew(name, func(path string) error {
		if meansTheSame(target) {
			if _, err := lstat(filepath.Join(filepath.Dir(path), target)); err == nil && os.Symlink(target, path) == nil {
				if _, err := os.Readlink(path); err == nil { // Wine reports success, and makes nothing
					return nil
				}
			}
		}
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return err
		}
		_, err = file.WriteString(target)
		wide, _ := windows.UTF16PtrFromString(path) // it has just been opened
		if err = errors.Join(err, file.Close(), windows.SetFileAttributes(wide, standInAttribute)); err != nil {
			_ = os.Remove(path) // it is ours
		}
		return err
	})
}

// meansTheSame is false for a target that Windows would take for a drive, a device or another machine.
func meansTheSame(target string) bool {
	return !slices.ContainsFunc(strings.Split(target, "/"), func(name string) bool {
		return name == "" || name != "." && name != ".." && CheckWindowsName(name) != nil
	})
}
