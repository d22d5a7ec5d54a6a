package guest

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"math"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strings"
	"syscall"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A Problem is the body of an error outside the Connect protocol.
type Problem struct {
	Code      int    `json:"code"`
	Message   string `json:"message"`
	SandboxID string `json:"sandboxId,omitempty"`
}

func (c *call) refuseTransfer(failure *connect.Error) {
	status := failure.Code.Status()
	if strings.HasSuffix(failure.Message, syscall.ENOSPC.Error()) {
		status = http.StatusInsufficientStorage
	}
	connect.Reply(c.w, status, Problem{Code: status, Message: failure.Message})
}

func errDirectory(name string) error {
	return connect.Errorf(connect.InvalidArgument, "path %q is a directory", name)
}

func (c *call) download() error {
	name, err := c.resolveTarget(c.r.URL.Query().Get("path"))
	if err != nil {
		return c.refuse(err)
	}
	file := &remoteFile{ctx: c.ctx(), path: name}
	defer file.close()
	// No bytes, so that the status can still tell of a failure.
	var info *eipv1.FileInfo
	err = c.orAsRoot(func(session *client.Session) (_ []string, err error) {
		file.session = session
		info, err = session.Download(c.ctx(), io.Discard, &eipv1.FileOpenReaderParams{Path: name, SkipDigest: true, ByteRange: &eipv1.ByteRange{Length: new(uint64(0))}})
		return nil, err
	})
	if wire.TypeOf(err) == eipv1.ErrorType_DENIED {
		if there, _ := c.describe(name); isDirectory(there) {
			err = errDirectory(name)
		}
	}
	if err != nil {
		return c.refuse(err)
	}
	// A browser that follows a signed URL must not run the file as a page of this server's.
	header := c.w.Header()
	header.Set("Content-Type", cmp.Or(mime.TypeByExtension(path.Ext(name)), "application/octet-stream"))
	header.Set("Content-Disposition", mime.FormatMediaType("inline", map[string]string{"filename": path.Base(name)}))
	header.Set("Content-Security-Policy", "sandbox")
	header.Set("X-Content-Type-Options", "nosniff")
	if file.size = int64(info.GetSizeBytes()); file.size > 0 {
		http.ServeContent(c.w, c.r, "", info.GetModifiedAt().AsTime(), file)
		return nil
	}
	// A file in /proc has content, and no size.
	_, err = io.Copy(c.w, file)
	return err
}

// A remoteFile downloads from its offset on, once it is read.
type remoteFile struct {
	ctx          context.Context
	session      *client.Session
	path         string
	offset, size int64
	stream       *io.PipeReader
}

func (f *remoteFile) Read(p []byte) (int, error) {
	if f.stream == nil {
		params := &eipv1.FileOpenReaderParams{Path: f.path, SkipDigest: true, ByteRange: &eipv1.ByteRange{Offset: uint64(f.offset)}}
		var sink *io.PipeWriter
		f.stream, sink = io.Pipe()
		go func() {
			_, err := f.session.Download(f.ctx, sink, params)
			_ = sink.CloseWithError(err) // never fails
		}()
	}
	n, err := f.stream.Read(p)
	f.offset += int64(n)
	return n, err
}

func (f *remoteFile) Seek(offset int64, whence int) (int64, error) {
	f.close()
	f.offset = offset + []int64{io.SeekStart: 0, io.SeekCurrent: f.offset, io.SeekEnd: f.size}[whence]
	return f.offset, nil
}

func (f *remoteFile) close() {
	if f.stream != nil {
		_, f.stream = f.stream.Close(), nil // never fails
	}
}

type written struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Type string `json:"type"`
}

func (c *call) upload() error {
	files, err := c.receive()
	if err != nil {
		return c.refuse(err)
	}
	connect.Reply(c.w, http.StatusOK, files)
	return nil
}

func errBody(err error) error {
	return connect.Errorf(connect.InvalidArgument, "the upload cannot be read: %v", err)
}

func (c *call) receive() (files []written, err error) {
	for name := range c.r.Header {
		if strings.HasPrefix(name, "X-Metadata-") {
			return nil, connect.Errorf(connect.InvalidArgument, "this server keeps no metadata with files")
		}
	}
	switch encoding := c.r.Header.Get("Content-Encoding"); encoding {
	case "gzip":
		if c.r.Body, err = gzip.NewReader(c.r.Body); err != nil {
			return nil, errBody(err)
		}
	case "", "identity":
	default:
		return nil, connect.Errorf(connect.InvalidArgument, "the encoding %.32q is not taken: use gzip, or none", encoding)
	}
	asked := c.r.URL.Query().Get("path")
	err = eachFile(c.r, func(name string, content io.Reader) error {
		if len(files) == maxListedEntries {
			return connect.Errorf(connect.InvalidArgument, "an upload has at most %d files", maxListedEntries)
		} else if err := c.charge(cmp.Or(asked, name)); err != nil {
			return err
		}
		file, err := c.store(cmp.Or(asked, name), content)
		files = append(files, file)
		return err
	})
	return files, err
}

// maxPartHeaderBytes is far below what the multipart reader would hold in memory.
const maxPartHeaderBytes = 32 << 10

// eachFile takes a body that is not multipart for one file with no name.
func eachFile(r *http.Request, store func(name string, content io.Reader) error) error {
	body := &io.LimitedReader{R: r.Body, N: math.MaxInt64}
	r.Body = io.NopCloser(body)
	parts, err := r.MultipartReader()
	if errors.Is(err, http.ErrNotMultipart) {
		return store("", body)
	}
	for err == nil {
		var part *multipart.Part
		body.N = maxPartHeaderBytes
		if part, err = parts.NextRawPart(); body.N == 0 {
			return connect.Errorf(connect.InvalidArgument, "the headers of a part are at most %d bytes", maxPartHeaderBytes)
		} else if err == io.EOF { //nolint:errorlint // a body that breaks off gives a wrapped one
			return nil
		} else if err != nil {
			break
		}
		if body.N = math.MaxInt64; part.FormName() == "file" {
			// Part.FileName would drop the directories.
			_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
			if err := store(disposition["filename"], part); err != nil {
				return err
			}
		}
		_, err = io.Copy(io.Discard, part)
	}
	return errBody(err)
}

// store makes the file's parents, and writes through a link.
func (c *call) store(asked string, content io.Reader) (file written, _ error) {
	if asked == "" {
		return file, connect.Errorf(connect.InvalidArgument, "the upload names no path")
	}
	name, err := c.resolveTarget(asked)
	if err != nil {
		return file, err
	}
	file = written{path.Base(name), name, "file"}
	there, _ := c.describe(name)
	for links := 0; there.GetTarget() != "" && links < hostpath.MaxLinks; links++ {
		name = targetOf(there)
		there, _ = c.describe(name)
	}
	if isDirectory(there) {
		return file, errDirectory(file.Path)
	}
	body := &onceReader{Reader: content}
	return file, c.orAsRoot(func(session *client.Session) (made []string, err error) {
		if body.isBegun {
			return nil, connect.Errorf(connect.PermissionDenied, "%q cannot be written", name)
		} else if there == nil {
			if made, err = c.makeAll(session, path.Dir(name)); err != nil {
				return nil, err
			}
			made = append(made, name)
		}
		if _, err = session.Upload(c.ctx(), body, &eipv1.FileOpenWriterParams{Path: name, Mode: eipv1.WriteMode_UPSERT}); body.err != nil {
			return nil, errBody(body.err)
		}
		return made, err
	})
}

// A onceReader tells whether a second try would get all of a body, and how reading it failed.
type onceReader struct {
	io.Reader
	isBegun bool
	err     error
}

func (r *onceReader) Read(p []byte) (int, error) {
	r.isBegun = true
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}
