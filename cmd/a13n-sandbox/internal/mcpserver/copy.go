package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/hostfs"
	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const copyHelp = `Copy a file or a directory from the host into a sandbox, or out of it. ` +
	`A directory's contents merge into the destination, and files of the same name are overwritten; nothing is deleted. ` +
	`A file goes into the destination if that is a directory or ends in /, and otherwise takes its name. Missing parents are made. ` +
	`Links in a directory are copied as links. The host's path must be in a folder that env_inspect lists. ` +
	`Credentials such as .env are not copied in. A copy out is refused if it would replace changes that were made on the host, ` +
	`and holds back .git and the files that tools run unasked, such as .mcp.json.`

type copyInput struct {
	named
	Direction   string `json:"direction" enum:"in out" jsonschema:"in is from the host to the sandbox, and out the other way"`
	HostPath    string `json:"host_path" jsonschema:"Absolute, or relative to the first of the host's folders, which is ."`
	SandboxPath string `json:"sandbox_path,omitempty" jsonschema:"Absolute, or relative to /workspace, which is the default"`
}

type copyOutput struct {
	HostPath    string   `json:"host_path"`
	SandboxPath string   `json:"sandbox_path"`
	Files       int64    `json:"files"`
	Bytes       int64    `json:"bytes"`
	Notes       []string `json:"notes,omitempty" jsonschema:"What was not copied, and why"`
}

// A transfer is one copy. Its destination is settled when it runs.
type transfer struct {
	*server
	session *client.Session
	record  copying.Record
	host    hostfs.Place
	remote  string
	// into says that the destination is a directory, even if there is none yet.
	into  bool
	moved atomic.Int64
}

func (s *server) copy(ctx context.Context, p *progress, in copyInput) (copyOutput, error) {
	host, err := s.folders.Locate(in.HostPath)
	if err != nil {
		return copyOutput{}, err
	}
	connection, err := s.connections.connect(ctx, in.Name)
	if err != nil {
		return copyOutput{}, err
	}
	session := connection.Session
	t := &transfer{server: s, session: session, host: host, remote: resolve(session, in.SandboxPath)}
	t.record = copying.Record{Device: session.Descriptor().GetDeviceId(), Named: true}
	move, destination, endStep := t.copyIn, in.SandboxPath, func() {}
	if in.Direction == "out" {
		move, destination = t.copyOut, in.HostPath
	} else {
		endStep = beginStep(ctx, connection, "copy", in.HostPath, t.remote)
	}
	t.into = strings.HasSuffix(destination, "/")
	p.show(func() string { return fmt.Sprintf("copying: %d bytes", t.moved.Load()) })
	report, err := move(ctx)
	endStep()
	notes := report.Notes(copying.Remedies{HeldBack: "only the user can write them, with a13n-sandbox cp --force"})
	if err != nil {
		return copyOutput{}, errors.New(withNotes(adviseOnCopy(err), notes...))
	}
	if err := s.noteCopy(ctx, in.Name, host.Folder, report); err != nil {
		notes = append(notes, fmt.Sprintf("sandbox_diff will show the copied files as changes: %v", err))
	}
	return copyOutput{t.host.String(), t.remote, report.Files, report.Bytes, notes}, nil
}

func adviseOnCopy(err error) string {
	if _, ok := errors.AsType[*copying.ConflictError](err); ok {
		return err.Error() + ". Copy out only what you changed; or copy those files in first, and merge them there"
	} else if _, ok := errors.AsType[*copying.TooLargeError](err); ok {
		return err.Error() + ": copy less, or ask this server's operator to raise --max-copy"
	}
	return err.Error()
}

func (t *transfer) count(bytes int) { t.moved.Add(int64(bytes)) }

func (t *transfer) copyIn(ctx context.Context) (none copying.Report, _ error) {
	if isTree, err := t.host.IsDirectory(); err != nil {
		return none, err
	} else if !isTree {
		return t.copyFileIn(ctx)
	}
	if err := makeParents(ctx, t.session, t.remote); err != nil {
		return none, err
	}
	return t.host.Tree(t.include).Send(ctx, t.session, t.remote, t.record, t.count)
}

func (t *transfer) copyFileIn(ctx context.Context) (none copying.Report, _ error) {
	// A copy out could put a link in the file's place between its check and its opening.
	release, err := t.delivering.take(ctx, "")
	if err != nil {
		return none, err
	}
	defer release()
	file, info, err := t.host.OpenFile()
	if err != nil {
		return none, err
	}
	defer file.Close()
	if isCredential, err := t.host.IsCredential(ctx, t.include); err != nil {
		return none, err
	} else if isCredential {
		return none, refusal(fmt.Sprintf("the credentials in %q", t.host), "--include")
	}
	found, _ := t.session.FileStat(ctx, &eipv1.FileStatParams{Path: t.remote})
	if t.into || found.GetInfo().GetKind() == eipv1.FileKind_DIRECTORY {
		t.remote = path.Join(t.remote, filepath.Base(t.host.Name))
	}
	if err := makeParents(ctx, t.session, t.remote); err != nil {
		return none, err
	}
	return copying.SendFile(t.host.RealPath(), t.remote, t.record, func() error {
		_, err := t.session.Upload(ctx, file, &eipv1.FileOpenWriterParams{Path: t.remote, Mode: eipv1.WriteMode_UPSERT, Executable: new(info.Mode()&0o100 != 0)})
		return err
	})
}

func (t *transfer) copyOut(ctx context.Context) (none copying.Report, _ error) {
	found, err := t.session.FileStat(ctx, &eipv1.FileStatParams{Path: t.remote, FollowSymlinks: new(false)})
	if err != nil {
		return none, err
	}
	kind := found.GetInfo().GetKind()
	if kind == eipv1.FileKind_SYMLINK {
		return none, fmt.Errorf("%q is a link: name what it leads to", t.remote)
	}
	if isDirectory, _ := t.host.IsDirectory(); kind != eipv1.FileKind_DIRECTORY && (t.into || isDirectory) {
		t.host = t.host.Join(path.Base(t.remote))
	}
	place, err := t.host.Destination(kind == eipv1.FileKind_DIRECTORY)
	if err != nil {
		return none, err
	}
	delivery := &copying.Delivery{Record: t.record, Base: place.Directory, Project: place.Directory, MaxBytes: t.maxCopyBytes}
	defer delivery.Close()
	if err := delivery.Receive(ctx, t.session, t.remote, place, t.count); err != nil {
		return none, err
	}
	// Two copies that are harmless each could together make a Git directory.
	release, err := t.delivering.take(ctx, "")
	if err != nil {
		return none, err
	}
	defer release()
	return delivery.Write(ctx)
}
