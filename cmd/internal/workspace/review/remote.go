package review

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/archive/tartree"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// maxListed bounds the entries or the steps that a sandbox may list.
const maxListed = 4_000_000

var errTooManyListed = errors.New("the sandbox lists more than 4,000,000 changes")

// A remote is all that a Review asks of a sandbox. Its paths are relative to the workspace, but for those in the protocol's messages.
type remote interface {
	// changes lists how the workspace differs between two steps, and returns the second. A nil to is the present.
	changes(ctx context.Context, from uint64, to *uint64, visit func(*eipv1.EntryChange) error) (*eipv1.Step, error)
	steps(ctx context.Context) ([]*eipv1.Step, error)
	// read returns contents one after another.
	read(ctx context.Context, sums [][]byte) (io.ReadCloser, error)
	// record makes a step with a new base.
	record(ctx context.Context, word, label string) (*eipv1.Step, error)
	moveTo(ctx context.Context, step uint64) error
	// pack visits all that is in the workspace now.
	pack(ctx context.Context, visit func(*tar.Header, io.Reader) error) error
	// unpack writes a tar stream into the workspace.
	unpack(ctx context.Context, pack func(io.Writer) error) error
	// remove takes a file, a link or an empty directory.
	remove(ctx context.Context, path string, k kind) error
	// run runs a shell script in the workspace. A status other than zero is a [*scriptError].
	run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, arguments ...string) error
}

type scriptError struct {
	code      int
	complaint string
}

func (e *scriptError) Error() string { return fmt.Sprintf("exit code %d: %q", e.code, e.complaint) }

type sessionRemote struct{ session *client.Session }

func (r sessionRemote) changes(ctx context.Context, from uint64, to *uint64, visit func(*eipv1.EntryChange) error) (*eipv1.Step, error) {
	params := &eipv1.HistoryChangesParams{From: from, To: to, WorkspaceOnly: true}
	for count := 0; count <= maxListed; {
		page, err := r.session.HistoryChanges(ctx, params)
		if err != nil {
			return nil, err
		}
		for _, c := range page.GetChanges() {
			if err := visit(c); err != nil {
				return nil, err
			}
			params.After = c.GetPath()
		}
		if !page.GetMore() || len(page.GetChanges()) == 0 {
			return page.GetTo(), nil
		}
		params.To, count = new(page.GetTo().GetNumber()), count+len(page.GetChanges())
	}
	return nil, errTooManyListed
}

func (r sessionRemote) steps(ctx context.Context) (steps []*eipv1.Step, _ error) {
	for params := new(eipv1.HistoryListParams); len(steps) <= maxListed; params.From = steps[len(steps)-1].GetNumber() + 1 {
		page, err := r.session.HistoryList(ctx, params)
		if steps = append(steps, page.GetSteps()...); err != nil || !page.GetMore() || len(page.GetSteps()) == 0 {
			return steps, err
		}
	}
	return nil, errTooManyListed
}

func (r sessionRemote) read(ctx context.Context, sums [][]byte) (io.ReadCloser, error) {
	opened, err := r.session.HistoryRead(ctx, &eipv1.HistoryReadParams{Sha256: sums})
	if err != nil {
		return nil, err
	}
	return r.session.ReadStream(ctx, opened.GetStream()), nil
}

func (r sessionRemote) record(ctx context.Context, word, label string) (*eipv1.Step, error) {
	made, err := r.session.HistoryRecord(ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_MERGE, Label: label, Base: word})
	return made.GetCurrent(), err
}

func (r sessionRemote) moveTo(ctx context.Context, step uint64) error {
	result, err := r.session.HistoryMove(ctx, &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_TO, Step: step})
	if err == nil && !result.GetMoved() {
		err = errors.New("a process has one of the files open for writing")
	}
	return err
}

func (r sessionRemote) pack(ctx context.Context, visit func(*tar.Header, io.Reader) error) error {
	opened, err := r.session.ArchiveRead(ctx, &eipv1.ArchiveReadParams{Path: sandbox.Workspace})
	if err != nil {
		return err
	}
	stream := r.session.ReadStream(ctx, opened.GetStream())
	err = tartree.Read(ctx, stream, visit)
	return cmp.Or(stream.Close(), err)
}

func (r sessionRemote) unpack(ctx context.Context, pack func(io.Writer) error) error {
	opened, err := r.session.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: sandbox.Workspace})
	if err != nil {
		return err
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	stream := r.session.WriteStream(ctx, opened.GetStream())
	if err = pack(stream); err != nil {
		abandon(err)
	}
	return cmp.Or(stream.Close(), err)
}

func (r sessionRemote) remove(ctx context.Context, path string, k kind) error {
	if !utf8.ValidString(path) { // file.remove cannot name it
		return r.run(ctx, `path=$(cat; echo .) && path=./${path%.} && if [ -d "$path" ] && [ ! -L "$path" ]; then rmdir "$path"; else rm -f "$path"; fi`, strings.NewReader(path), nil)
	}
	expected := map[kind]eipv1.FileKind_Enum{regular: eipv1.FileKind_FILE, unkept: eipv1.FileKind_FILE, symlink: eipv1.FileKind_SYMLINK, directory: eipv1.FileKind_DIRECTORY}[k]
	_, err := r.session.FileRemove(ctx, &eipv1.FileRemoveParams{Path: sandbox.Workspace + "/" + path, ExpectedKind: expected})
	return err
}

func (r sessionRemote) run(ctx context.Context, script string, stdin io.Reader, stdout io.Writer, arguments ...string) error {
	request := client.Argv("/bin/sh", append([]string{"-ec", script, "sh"}, arguments...)...)
	request.Cwd = sandbox.Workspace
	complaint := new(excerpt)
	ended, err := r.session.Run(ctx, request, client.Streams{Stdin: stdin, Stdout: stdout, Stderr: complaint})
	if status := ended.GetStatus(); err == nil && (status == nil || status.ExitCode == nil) {
		err = errors.New("the command was killed")
	} else if err == nil && status.GetExitCode() != 0 {
		err = &scriptError{int(status.GetExitCode()), complaint.String()}
	}
	return err
}

const excerptBytes = 1024

// An excerpt keeps the start of what is written to it.
type excerpt struct{ kept []byte }

func (e *excerpt) Write(p []byte) (int, error) {
	e.kept = append(e.kept, p[:min(len(p), excerptBytes-len(e.kept))]...)
	return len(p), nil
}

func (e *excerpt) String() string { return string(bytes.TrimSpace(e.kept)) }
