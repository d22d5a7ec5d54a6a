package sshserver

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/pkg/sftp"
	"google.golang.org/protobuf/types/known/timestamppb"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// files answers SFTP's requests with a Session's file calls.
type files struct {
	// ctx outlasts each request's, as an open file does.
	ctx     context.Context
	session *client.Session

	mu sync.Mutex
	// writing has the files that are open for that, by path.
	writing map[string]*draft
}

func serveFiles(ctx context.Context, session *client.Session, channel io.ReadWriter) error {
	f := &files{ctx: ctx, session: session, writing: map[string]*draft{}}
	// The caller closes the channel, after the exit status.
	err := sftp.NewRequestServer(unclosed{channel}, sftp.Handlers{FileGet: f, FilePut: f, FileCmd: f, FileList: f}, sftp.WithStartDirectory(homeOf(ctx, session))).Serve()
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

type unclosed struct{ io.ReadWriter }

func (unclosed) Close() error { return nil }

// homeOf is where a command starts: the home, or without one the working directory.
func homeOf(ctx context.Context, session *client.Session) string {
	var said strings.Builder
	_, _ = session.Run(ctx, client.Argv("/bin/sh", "-c", `cd && printf %s "$PWD"`), client.Streams{Stdout: &said}) // an image may have no shell
	if path.IsAbs(said.String()) {
		return said.String()
	}
	return session.Descriptor().GetWorkingDirectory()
}

// statusOf gives the errors that clients act on their own codes.
func statusOf(err error) error {
	switch wire.TypeOf(err) {
	case eipv1.ErrorType_NOT_FOUND_OR_DENIED:
		return syscall.ENOENT
	case eipv1.ErrorType_DENIED:
		return sftp.ErrSSHFxPermissionDenied
	default:
		return err
	}
}

// Filecmd implements sftp.FileCmder.
func (f *files) Filecmd(r *sftp.Request) (err error) {
	switch r.Method {
	case "Setstat":
		if open := f.draftAt(r.Filepath); open != nil {
			return open.setLater(r)
		}
		_, err = f.session.FileSetAttributes(f.ctx, withAttributes(&eipv1.FileSetAttributesParams{Path: r.Filepath}, r))
	case "Rename":
		return f.move(r, false)
	case "Mkdir":
		_, err = f.session.FileMkdir(f.ctx, &eipv1.FileMkdirParams{Path: r.Filepath})
	case "Symlink", "Link":
		_, err = f.session.FileLink(f.ctx, &eipv1.FileLinkParams{Path: r.Target, Target: r.Filepath, Hard: r.Method == "Link"})
	case "Rmdir":
		_, err = f.session.FileRemove(f.ctx, &eipv1.FileRemoveParams{Path: r.Filepath, ExpectedKind: eipv1.FileKind_DIRECTORY})
	case "Remove":
		return f.remove(r.Filepath)
	default:
		return sftp.ErrSSHFxOpUnsupported
	}
	return statusOf(err)
}

// PosixRename implements sftp.PosixRenameFileCmder.
func (f *files) PosixRename(r *sftp.Request) error { return f.move(r, true) }

func (f *files) move(r *sftp.Request, replace bool) error {
	if f.draftAt(r.Filepath) != nil {
		return errStillOpen
	}
	_, err := f.session.FileMove(f.ctx, &eipv1.FileMoveParams{Source: r.Filepath, Destination: r.Target, Replace: replace})
	return statusOf(err)
}

func (f *files) remove(name string) error {
	found, err := f.describe(name)
	switch {
	case err != nil:
		return err
	case found.IsDir():
		return syscall.EISDIR
	case f.draftAt(name) != nil:
		return errStillOpen
	}
	_, err = f.session.FileRemove(f.ctx, &eipv1.FileRemoveParams{Path: name, ExpectedKind: found.GetInfo().GetKind()})
	return statusOf(err)
}

// withAttributes adds those that r sets to params.
func withAttributes(params *eipv1.FileSetAttributesParams, r *sftp.Request) *eipv1.FileSetAttributesParams {
	has, to := r.AttrFlags(), r.Attributes()
	if to == nil {
		return params
	}
	if has.Size {
		params.SizeBytes = &to.Size
	}
	if has.UidGid {
		params.Uid, params.Gid = &to.UID, &to.GID
	}
	if has.Permissions {
		params.Mode = new(to.Mode & 0o7777)
	}
	if has.Acmodtime {
		params.AccessedAt, params.ModifiedAt = timestamppb.New(to.AccessTime()), timestamppb.New(to.ModTime())
	}
	return params
}

// Filelist implements sftp.FileLister.
func (f *files) Filelist(r *sftp.Request) (sftp.ListerAt, error) {
	if r.Method != "List" {
		_, found, err := f.follow(r.Filepath)
		return listing{found}, err
	}
	var all listing
	for more := true; more; {
		page, err := f.session.FileDescribe(f.ctx, &eipv1.FileDescribeParams{Path: r.Filepath, Depth: 1, Offset: uint64(len(all))})
		if err != nil {
			return nil, statusOf(err)
		} else if self := page.GetSelf(); !(detail{self}).IsDir() && self.GetTargetKind() != eipv1.FileKind_DIRECTORY {
			return nil, syscall.ENOTDIR
		}
		for _, entry := range page.GetEntries() {
			all = append(all, detail{entry})
		}
		more = page.GetHasMore() && len(page.GetEntries()) > 0
	}
	return all, nil
}

// Lstat implements sftp.LstatFileLister.
func (f *files) Lstat(r *sftp.Request) (sftp.ListerAt, error) {
	found, err := f.describe(r.Filepath)
	return listing{found}, err
}

// Readlink implements sftp.ReadlinkFileLister.
func (f *files) Readlink(name string) (string, error) {
	found, err := f.describe(name)
	if err == nil && found.GetTarget() == "" {
		err = syscall.EINVAL
	}
	return found.GetTarget(), err
}

func (f *files) describe(name string) (detail, error) {
	found, err := f.session.FileDescribe(f.ctx, &eipv1.FileDescribeParams{Path: name})
	if open := f.draftAt(name); err == nil && open != nil {
		found.Self.SizeBytes = open.size()
	}
	return detail{found.GetSelf()}, statusOf(err)
}

// maxLinks is how many are followed from one path, as by Linux.
const maxLinks = 40

// follow returns what name leads to, and its path even if nothing is there.
func (f *files) follow(name string) (string, detail, error) {
	for range maxLinks {
		found, err := f.describe(name)
		switch target := found.GetTarget(); {
		case target == "":
			return name, found, err
		case path.IsAbs(target):
			name = target
		default:
			name = strings.TrimSuffix(name, path.Base(name)) + target // not cleaned, since the directory may be a link too
		}
	}
	return name, detail{}, syscall.ELOOP
}

type listing []fs.FileInfo

func (l listing) ListAt(to []fs.FileInfo, offset int64) (int, error) {
	if offset >= int64(len(l)) {
		return 0, io.EOF
	}
	return copy(to, l[offset:]), nil
}

// A detail is an sftp.FileInfoUidGid.
type detail struct{ *eipv1.FileDetail }

func (d detail) Name() string       { return path.Base(d.GetInfo().GetPath()) }
func (d detail) Size() int64        { return int64(d.GetSizeBytes()) }
func (d detail) ModTime() time.Time { return d.GetInfo().GetModifiedAt().AsTime() }
func (d detail) IsDir() bool        { return d.GetInfo().GetKind() == eipv1.FileKind_DIRECTORY }
func (d detail) Sys() any           { return nil }
func (d detail) Uid() uint32        { return d.GetUid() } //nolint:revive // the library's name
func (d detail) Gid() uint32        { return d.GetGid() }

func (d detail) Mode() fs.FileMode {
	kind := map[eipv1.FileKind_Enum]uint32{
		eipv1.FileKind_FILE: syscall.S_IFREG, eipv1.FileKind_DIRECTORY: syscall.S_IFDIR, eipv1.FileKind_SYMLINK: syscall.S_IFLNK, eipv1.FileKind_OTHER: syscall.S_IFIFO,
	}[d.GetInfo().GetKind()]
	return (&sftp.FileStat{Mode: kind | d.GetMode()}).FileMode()
}
