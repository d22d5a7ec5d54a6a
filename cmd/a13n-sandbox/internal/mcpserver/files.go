package mcpserver

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/text"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	defaultReadBytes = 32 << 10
	// seekBytes are fetched at a time in search of a line.
	seekBytes    = 1 << 20
	maxEditBytes = 16 << 20
)

// An encoding says how bytes stand in a JSON string. The empty one is text.
type encoding string

func (e encoding) encode(data []byte) (_ string, escaped bool) {
	if e == "base64" {
		return base64.StdEncoding.EncodeToString(data), false
	}
	return text.Escape(data)
}

func (e encoding) decode(content string) ([]byte, error) {
	if e != "base64" {
		return []byte(content), nil
	}
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(content, "=\r\n"))
	if err != nil {
		return nil, fmt.Errorf("the content is not base64: %w", err)
	}
	return data, nil
}

func resolve(session *client.Session, name string) string {
	return sandbox.Resolve(session.Descriptor().GetWorkingDirectory(), name)
}

const readFileHelp = `Read a file in a sandbox: from its start, from a line, or from a byte offset. ` +
	`If there is more than fits, next_offset says where to go on. To list or search files, use sandbox_run.`

type readFileInput struct {
	named
	Path     string   `json:"path" jsonschema:"The file in the sandbox: absolute, or relative to /workspace"`
	Line     int      `json:"line,omitempty" min:"1" jsonschema:"The first line to read, from 1"`
	Lines    int      `json:"lines,omitempty" min:"1" jsonschema:"Read at most this many lines"`
	Offset   uint64   `json:"offset,omitempty" max:"9007199254740992" jsonschema:"The first byte to read, from 0, such as an earlier next_offset. Not with line"`
	MaxBytes uint64   `json:"max_bytes,omitempty" min:"16" max:"1048576" jsonschema:"Read at most this many bytes. Default 32768"`
	Encoding encoding `json:"encoding,omitempty" enum:"text base64" jsonschema:"Default text, in which a byte that is not UTF-8 shows as \\xNN. base64 is exact"`
}

type readFileOutput struct {
	Path       string   `json:"path"`
	Content    string   `json:"content"`
	SizeBytes  uint64   `json:"size_bytes" jsonschema:"Of the whole file"`
	Offset     uint64   `json:"offset" jsonschema:"Where content starts"`
	NextOffset *uint64  `json:"next_offset,omitempty" jsonschema:"Present if the file goes on: the offset at which to read the rest"`
	Notes      []string `json:"notes,omitempty"`
}

func (o readFileOutput) read() (string, bool) { return withNotes(o.Content, o.Notes...), false }

func (s *server) readFile(ctx context.Context, _ *progress, in readFileInput) (out readFileOutput, err error) {
	if in.Line > 0 && in.Offset > 0 {
		return out, errors.New("give line or offset, not both")
	}
	session, err := s.connections.session(ctx, in.Name)
	if err != nil {
		return out, err
	}
	out.Path, out.Offset = resolve(session, in.Path), in.Offset
	if in.Line > 1 {
		if out.Offset, err = seekLine(ctx, session, out.Path, in.Line); err != nil {
			return out, err
		}
	}
	// One byte more tells whether the file goes on.
	budget := cmp.Or(in.MaxBytes, defaultReadBytes)
	fetched, size, err := fetch(ctx, session, out.Path, out.Offset, budget+1)
	if err != nil {
		return out, err
	}
	data := fetched
	if uint64(len(data)) > budget {
		data = text.TrimPartialEnd(data[:budget])
	}
	if in.Lines > 0 {
		end, _ := skipLines(data, in.Lines)
		data = data[:end]
	}

	out.SizeBytes = size
	var escaped bool
	if out.Content, escaped = in.Encoding.encode(data); escaped {
		out.Notes = append(out.Notes, `bytes that are not UTF-8 show as \xNN: for the exact ones, read with "encoding": "base64"`)
	}
	if len(data) < len(fetched) {
		out.NextOffset = new(out.Offset + uint64(len(data)))
		out.Notes = append(out.Notes, fmt.Sprintf(`the file has %d bytes: read on with "offset": %d`, out.SizeBytes, *out.NextOffset))
	}
	return out, nil
}

// fetch returns up to length bytes from offset, and the size of the whole file.
func fetch(ctx context.Context, session *client.Session, file string, offset, length uint64) (_ []byte, size uint64, _ error) {
	var data bytes.Buffer
	info, err := session.Download(ctx, &data, &eipv1.FileOpenReaderParams{Path: file, ByteRange: &eipv1.ByteRange{Offset: offset, Length: &length}})
	if err != nil || info.GetSizeBytes() > 0 {
		return data.Bytes(), info.GetSizeBytes(), err
	}
	// A download goes by the size, which the files of /proc give as zero.
	const plenty = 1 << 20
	page, err := session.FileReadText(ctx, &eipv1.FileReadTextParams{Path: file, LineLimit: plenty, MaxLineLength: plenty})
	if wire.TypeOf(err) == eipv1.ErrorType_UNSUPPORTED || page.GetHasMore() {
		err = fmt.Errorf("%q has no size, and is no short text: read it with a command", file)
	}
	size = uint64(len(page.GetText()))
	return []byte(page.GetText()[min(offset, size):min(offset+length, size)]), size, err
}

// skipLines returns where the first n lines end, and how many of them data lacks.
func skipLines(data []byte, n int) (end, missing int) {
	for ; n > 0; n-- {
		i := bytes.IndexByte(data[end:], '\n')
		if i < 0 {
			return len(data), n
		}
		end += i + 1
	}
	return end, 0
}

func seekLine(ctx context.Context, session *client.Session, file string, line int) (offset uint64, _ error) {
	for missing := line - 1; missing > 0; {
		data, _, err := fetch(ctx, session, file, offset, seekBytes)
		if err != nil {
			return 0, err
		}
		var end int
		if end, missing = skipLines(data, missing); missing > 0 && len(data) < seekBytes {
			return 0, fmt.Errorf("%q ends before line %d: it has %d line breaks", file, line, line-1-missing)
		}
		offset += uint64(end)
	}
	return offset, nil
}

const writeFileHelp = `Write a file in a sandbox, whole or not at all, and make its missing parents. ` +
	`With old_text, edit it instead: content replaces the one place that has old_text, and line endings are kept.`

type writeFileInput struct {
	named
	Path       string   `json:"path" jsonschema:"The file in the sandbox: absolute, or relative to /workspace"`
	Content    string   `json:"content" jsonschema:"All that the file is to hold; or what replaces old_text; or what to append"`
	OldText    *string  `json:"old_text,omitempty" jsonschema:"Text that occurs exactly once in the file, and is to be replaced"`
	Append     bool     `json:"append,omitempty" jsonschema:"Add content to the end of a file that exists"`
	Executable *bool    `json:"executable,omitempty" jsonschema:"Set or clear the execute bits. By default they stay"`
	Encoding   encoding `json:"encoding,omitempty" enum:"text base64" jsonschema:"Of content. Default text"`
}

type writeFileOutput struct {
	Path      string `json:"path"`
	SizeBytes uint64 `json:"size_bytes" jsonschema:"Of the whole file"`
}

func (s *server) writeFile(ctx context.Context, _ *progress, in writeFileInput) (out writeFileOutput, err error) {
	if in.Append && in.OldText != nil {
		return out, errors.New("give old_text or append, not both")
	}
	if strings.HasSuffix(in.Path, "/") {
		return out, fmt.Errorf("%q names a directory: give the file's own name", in.Path)
	}
	content, err := in.Encoding.decode(in.Content)
	if err != nil {
		return out, err
	}
	connection, err := s.connections.connect(ctx, in.Name)
	if err != nil {
		return out, err
	}
	session := connection.Session
	out.Path = resolve(session, in.Path)
	// Agents send several edits of one file at once, and each must see the others.
	release, err := s.writing.take(ctx, in.Name)
	if err != nil {
		return out, err
	}
	defer release()
	defer beginStep(ctx, connection, "write", in.Path)()

	destination := &eipv1.FileOpenWriterParams{Path: out.Path, Executable: in.Executable}
	switch {
	case in.Append:
		destination.Mode = eipv1.WriteMode_APPEND
	case in.OldText != nil:
		destination.Mode = eipv1.WriteMode_REPLACE
		content, err = edit(ctx, session, out.Path, *in.OldText, string(content))
	default:
		destination.Mode = eipv1.WriteMode_UPSERT
		err = makeParents(ctx, session, out.Path)
	}
	if err != nil {
		return out, err
	}
	info, err := session.Upload(ctx, bytes.NewReader(content), destination)
	out.SizeBytes = info.GetSizeBytes()
	return out, err
}

func edit(ctx context.Context, session *client.Session, file, old, replacement string) ([]byte, error) {
	data, _, err := fetch(ctx, session, file, 0, maxEditBytes+1)
	if err != nil {
		return nil, err
	} else if len(data) > maxEditBytes {
		return nil, fmt.Errorf("%q has more than %d MiB: edit it with a command", file, maxEditBytes>>20)
	}
	edited, err := text.Replace(string(data), old, replacement)
	if err != nil {
		return nil, fmt.Errorf("%q is as it was: %w", file, err)
	}
	return []byte(edited), nil
}

func makeParents(ctx context.Context, session *client.Session, file string) error {
	_, err := session.FileMkdir(ctx, &eipv1.FileMkdirParams{Path: path.Dir(file), Parents: true, ExistOk: true})
	return err
}

// withNotes puts each note on a line of its own after body, in brackets.
func withNotes(body string, notes ...string) string {
	if body != "" && len(notes) > 0 && !strings.HasSuffix(body, "\n") {
		body += "\n"
	}
	for _, note := range notes {
		body += "[" + note + "]\n"
	}
	return body
}
