// Package fsmap converts file statuses and errors to EIP's types.
package fsmap

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Kind returns the kind of an entry with this st_mode.
func Kind(mode uint32) eipv1.FileKind_Enum {
	switch mode & unix.S_IFMT {
	case unix.S_IFREG:
		return eipv1.FileKind_FILE
	case unix.S_IFDIR:
		return eipv1.FileKind_DIRECTORY
	case unix.S_IFLNK:
		return eipv1.FileKind_SYMLINK
	default:
		return eipv1.FileKind_OTHER
	}
}

// Info describes an entry under the path by which it was requested.
func Info(path string, stat *unix.Stat_t) *eipv1.FileInfo {
	info := &eipv1.FileInfo{Path: path, Kind: Kind(stat.Mode)}
	// A year past 9999 has no RFC 3339 form, and a Host that received one would fail its whole Session.
	if modified := (&timestamppb.Timestamp{Seconds: stat.Mtim.Sec, Nanos: int32(stat.Mtim.Nsec)}); modified.IsValid() {
		info.ModifiedAt = modified
	}
	if info.GetKind() == eipv1.FileKind_FILE {
		info.SizeBytes, info.Executable = new(uint64(stat.Size)), new(stat.Mode&0o111 != 0)
	}
	return info
}

// Error words a failure to do action, such as "read", on path. EIP errors, a
// context's errors and nil pass unchanged.
func Error(action, path string, err error) error {
	if needsNoWords(err) {
		return err
	}
	errno, ok := errors.AsType[unix.Errno](err)
	if ok {
		err = errno // drops the path of a stage file, which would only confuse
	}
	failure := errorOf(errno, fmt.Sprintf("cannot %s %q: %v", action, path, err))
	if errno == unix.EEXIST {
		return failure.WithHint(eipv1.RetryHint_RECONCILE_FIRST)
	}
	return failure
}

// TreeError is Error for a failure whose message already names the entry at fault. A failure with no errno means invalid data.
func TreeError(err error) error {
	if needsNoWords(err) {
		return err
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errorOf(errno, err.Error())
	}
	return wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "%v", err)
}

func needsNoWords(err error) bool {
	return err == nil || wire.TypeOf(err) != eipv1.ErrorType_UNSPECIFIED ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

func errorOf(errno unix.Errno, message string) *eipv1.Error {
	failure := wire.Errorf(errorType(errno), "%s", message)
	if errno == unix.EROFS {
		failure.Data.SafeDetail = wire.DetailReadOnly
	}
	return failure
}

func errorType(errno unix.Errno) eipv1.ErrorType_Enum {
	switch errno {
	case unix.ENOENT:
		return eipv1.ErrorType_NOT_FOUND_OR_DENIED
	case unix.EACCES, unix.EPERM, unix.EROFS, unix.ENOTDIR, unix.EISDIR:
		return eipv1.ErrorType_DENIED
	case unix.EEXIST:
		return eipv1.ErrorType_CONFLICT
	default:
		return eipv1.ErrorType_PROVIDER_UNAVAILABLE
	}
}
