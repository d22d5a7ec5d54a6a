package mcpserver

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/hostfs"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const copyHelp = `Copy a file or a directory from the host into a sandbox, or out of it. ` +
	`A directory's contents merge into the destination, and files of the same name are overwritten; nothing is deleted. ` +
	`A file goes into the destination if that is a directory or ends in /, and otherwise takes its name. Missing parents are made. ` +
	`Links in a directory are copied as links. The host's path must be in a folder that env_inspect lists.`

type copyInput struct {
	named
	Direction   string `json:"direction" enum:"in out" jsonschema:"in is from the host to the sandbox, and out the other way"`
	HostPath    string `json:"host_path" jsonschema:"Absolute, or relative to the first of the host's folders, which is ."`
	SandboxPath string `json:"sandbox_path,omitempty" jsonschema:"Absolute, or relative to /workspace, which is the default"`
}

type copyOutput struct {
	HostPath    string `json:"host_path"`
	SandboxPath string `json:"sandbox_path"`
	Files       int64  `json:"files"`
	Bytes       int64  `json:"bytes"`
}

// A transfer is one copy. Its destination is settled when it runs.
type transfer struct {
	session *client.Session
	host    hostfs.Place
	remote  string
	// into says that the destination is a directory, even if there is none yet.
	into         bool
	files, bytes atomic.Int64
}

func (s *server) copy(ctx context.Context, p *progress, in copyInput) (copyOutput, error) {
	host, err := s.folders.Locate(in.HostPath)
	if err != nil {
		return copyOutput{}, err
	}
	session, err := s.connections.session(ctx, in.Name)
	if err != nil {
		return copyOutput{}, err
	}
	t := &transfer{session: session, host: host, remote: resolve(session, in.SandboxPath)}
	move, destination := t.copyIn, in.SandboxPath
	if in.Direction == "out" {
		move, destination = t.copyOut, in.HostPath
	}
	t.into = strings.HasSuffix(destination, "/")
	p.show(t.status)
	err = move(ctx)
	return copyOutput{t.host.String(), t.remote, t.files.Load(), t.bytes.Load()}, err
}

func (t *transfer) count(bytes int64) {
	t.files.Add(1)
	t.bytes.Add(bytes)
}

func (t *transfer) status() string {
	return fmt.Sprintf("copying: %d files, %d bytes", t.files.Load(), t.bytes.Load())
}

func (t *transfer) copyIn(ctx context.Context) error {
	if isTree, err := t.host.IsDirectory(); err != nil {
		return err
	} else if !isTree {
		return t.copyFileIn(ctx)
	}
	if err := makeParents(ctx, t.session, t.remote); err != nil {
		return err
	}
	opened, err := t.session.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: t.remote})
	if err != nil {
		return err
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	stream := t.session.WriteStream(ctx, opened.GetStream())
	if err = t.host.PackTree(ctx, stream, t.count); err != nil {
		abandon(err)
	}
	return cmp.Or(stream.Close(), err)
}

func (t *transfer) copyFileIn(ctx context.Context) error {
	file, info, err := t.host.OpenFile()
	if err != nil {
		return err
	}
	defer file.Close()
	found, _ := t.session.FileStat(ctx, &eipv1.FileStatParams{Path: t.remote})
	if t.into || found.GetInfo().GetKind() == eipv1.FileKind_DIRECTORY {
		t.remote = path.Join(t.remote, filepath.Base(t.host.Name))
	}
	if err := makeParents(ctx, t.session, t.remote); err != nil {
		return err
	}
	written, err := t.session.Upload(ctx, file, &eipv1.FileOpenWriterParams{Path: t.remote, Mode: eipv1.WriteMode_UPSERT, Executable: new(info.Mode()&0o100 != 0)})
	t.count(int64(written.GetSizeBytes()))
	return err
}

func (t *transfer) copyOut(ctx context.Context) error {
	found, err := t.session.FileStat(ctx, &eipv1.FileStatParams{Path: t.remote, FollowSymlinks: new(false)})
	if err != nil {
		return err
	}
	kind := found.GetInfo().GetKind()
	if kind == eipv1.FileKind_SYMLINK {
		return fmt.Errorf("%q is a link: name what it leads to", t.remote)
	}
	if isDirectory, _ := t.host.IsDirectory(); kind != eipv1.FileKind_DIRECTORY && (t.into || isDirectory) {
		t.host = t.host.Join(path.Base(t.remote))
	}
	opened, err := t.session.ArchiveRead(ctx, &eipv1.ArchiveReadParams{Path: t.remote})
	if err != nil {
		return err
	}
	stream := t.session.ReadStream(ctx, opened.GetStream())
	err = t.host.Unpack(ctx, stream, kind == eipv1.FileKind_DIRECTORY, t.count)
	return cmp.Or(stream.Close(), err)
}
