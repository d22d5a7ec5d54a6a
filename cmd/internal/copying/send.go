package copying

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"io/fs"
	"os"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/archive/tartree"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/nofollow"
)

// A Tree is a directory of this machine's that is to be copied in.
type Tree struct {
	// Name is the directory's in Root, and Path its absolute one without links.
	Root       *os.Root
	Name, Path string
	Options    workspace.Options
	// Keeper may be nil.
	Keeper Keeper
}

// A Keeper is handed the entries of a copy, as they are sent.
type Keeper interface {
	Wants(name string) bool
	// Keep returns the SHA-256 of a regular file's content.
	Keep(header *tar.Header, content io.Reader) ([sha256.Size]byte, error)
}

// Send copies the tree to remote, less its credentials, and notes it in record. progress is told of the stream's bytes.
func (t Tree) Send(ctx context.Context, session *client.Session, remote string, record Record, progress func(bytes int)) (report Report, err error) {
	opened, err := session.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: remote})
	if err != nil {
		return report, err
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	stream := session.WriteStream(ctx, opened.GetStream())

	// The record is made from the stream, since a file may change as soon as it has been read.
	sent, tee := io.Pipe()
	news, noted := newHistory(), make(chan error)
	go func() {
		err := news.noteStream(ctx, sent, t.Path, t.Keeper)
		_ = sent.CloseWithError(err) // never fails
		noted <- err
	}()
	report.LeftOut, err = workspace.Pack(ctx, io.MultiWriter(stream, tee, counter(progress)), t.Root, t.Name, t.Options, func(bytes int64) {
		report.Files, report.Bytes = report.Files+1, report.Bytes+bytes
	})
	_ = tee.CloseWithError(err) // never fails
	if err = cmp.Or(err, <-noted); err != nil {
		abandon(err)
	}
	if err = cmp.Or(stream.Close(), err); err == nil {
		report.From, report.To, report.sent, report.Unrecorded = t.Path, remote, news.In, record.add(news)
	}
	return report, err
}

func (h *history) noteStream(ctx context.Context, stream io.Reader, folder string, keeper Keeper) error {
	h.Folders[folder] = true
	buffer := make([]byte, bufferBytes)
	return tartree.Read(ctx, stream, func(header *tar.Header, content io.Reader) (err error) {
		var sum digest
		if keeper != nil && keeper.Wants(header.Name) {
			sum, err = keeper.Keep(header, content)
		} else if header.Typeflag == tar.TypeReg {
			hash := sha256.New()
			_, err = io.CopyBuffer(hash, content, buffer)
			hash.Sum(sum[:0])
		}
		switch path := hostpath.Join(folder, header.Name); header.Typeflag {
		case tar.TypeReg:
			h.In[path] = sum
		case tar.TypeSymlink:
			h.In[path] = linkDigest(header.Linkname)
		case tar.TypeLink:
			h.In[path] = h.In[hostpath.Join(folder, header.Linkname)]
		}
		return err
	})
}

// SendFile notes in record the file or link at path, which send copies to remote. Only its last name may be a link.
func SendFile(path, remote string, record Record, send func() error) (report Report, err error) {
	stat, err := nofollow.Lstat(path)
	if err != nil {
		return report, &fs.PathError{Op: "lstat", Path: path, Err: err}
	}
	// Should the file change meanwhile, it is no longer as noted, and a copy out spares it.
	news := newHistory()
	if news.In[path], err = digestOf(path, &stat); err == nil {
		err = send()
	}
	if err != nil {
		return report, err
	}
	return Report{Files: 1, Bytes: stat.Size, From: path, To: remote, sent: news.In, Unrecorded: record.add(news)}, nil
}

// Sent reports whether a copy in took from path a file with this SHA-256, or a link to target if that is not empty.
func (r Report) Sent(path string, sum [sha256.Size]byte, target string) bool {
	if target != "" {
		sum = linkDigest(target)
	}
	sent, has := r.sent[path]
	return has && sent == sum
}
