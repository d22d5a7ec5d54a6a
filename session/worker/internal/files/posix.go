package files

import (
	"context"
	"math"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/worker/internal/fsmap"
)

// SetAttributes changes the owner before the mode, since a new owner clears the set-ID bits, and the times last.
func (s *Service) SetAttributes(_ context.Context, params *eipv1.FileSetAttributesParams) (*eipv1.FileSetAttributesResult, error) {
	path := params.GetPath()
	var err error
	if params.SizeBytes != nil {
		if err = s.checkSize(path, params.GetSizeBytes()); err == nil {
			err = unix.Truncate(path, int64(min(params.GetSizeBytes(), math.MaxInt64)))
		}
	}
	if err == nil && (params.Uid != nil || params.Gid != nil) {
		err = unix.Chown(path, idOrUnchanged(params.Uid), idOrUnchanged(params.Gid))
	}
	if err == nil && params.Mode != nil {
		err = unix.Chmod(path, params.GetMode())
	}
	if err == nil && (params.GetAccessedAt() != nil || params.GetModifiedAt() != nil) {
		err = unix.UtimesNano(path, []unix.Timespec{timeOrUnchanged(params.GetAccessedAt()), timeOrUnchanged(params.GetModifiedAt())})
	}
	return new(eipv1.FileSetAttributesResult), fsmap.Error("change", path, err)
}

func idOrUnchanged(id *uint32) int {
	if id == nil {
		return -1
	}
	return int(*id)
}

func timeOrUnchanged(at *timestamppb.Timestamp) unix.Timespec {
	if at == nil {
		return unix.Timespec{Nsec: unix.UTIME_OMIT}
	}
	return unix.Timespec{Sec: at.GetSeconds(), Nsec: int64(at.GetNanos())}
}

// Link serves file.link.
func (*Service) Link(_ context.Context, params *eipv1.FileLinkParams) (*eipv1.FileLinkResult, error) {
	link := unix.Symlink
	if params.GetHard() {
		link = unix.Link
	}
	return new(eipv1.FileLinkResult), fsmap.Error("make the link", params.GetPath(), link(params.GetTarget(), params.GetPath()))
}
