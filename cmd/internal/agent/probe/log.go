package probe

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/proto/usertext"
)

// A key names one probe.
type key struct {
	query   string
	attempt int
}

// A recordLog is the output file. It is locked, so that two runs cannot both write a probe's record.
type recordLog struct {
	file *os.File
	// staged ends the line of a Record that has no ObservedCatalog of its own. It is most of such a line.
	staged []byte
	// isNew says that the file was not there before this run.
	isNew bool
	// isWhole says that it has nothing but the records that are kept.
	isWhole bool
}

// openLog returns the records that an earlier run left without an error. It changes nothing.
func openLog(path string, names []string, digests Digests) (_ *recordLog, kept map[key]*Record, err error) {
	_, absent := os.Lstat(path)
	file, err := lockFile(path)
	if err != nil {
		return nil, nil, err
	}
	catalog, _ := json.Marshal(names) // a skill's name is valid UTF-8
	l := &recordLog{file: file, staged: fmt.Appendf(nil, `,"observed_catalog":%s}`+"\n", catalog), isNew: absent != nil}
	if kept, l.isWhole, err = l.copyKept(io.Discard, digests); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("%q: %w", path, err), l.file.Close())
	}
	return l, kept, nil
}

func lockFile(path string) (*os.File, error) {
	for {
		if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%q is no regular file, so a run could not be resumed from it", path)
		}
		file, err := hostfile.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return nil, err
		}
		if err := hostfile.TryLock(file); errors.Is(err, hostfile.ErrLocked) {
			return nil, errors.Join(fmt.Errorf("another run is writing %q", path), file.Close())
		}
		// The run that held the lock may have put another file in its place.
		held, err := file.Stat()
		if named, _ := os.Stat(path); err != nil || os.SameFile(held, named) {
			return file, err
		}
		_ = file.Close() // nothing was written
	}
}

// copyKept also reports whether the file is just those lines.
func (l *recordLog) copyKept(to io.Writer, digests Digests) (kept map[key]*Record, isWhole bool, _ error) {
	size, err := l.file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, false, err
	}
	kept = map[key]*Record{}
	lines, copied := bufio.NewReader(usertext.NewReader(io.NewSectionReader(l.file, 0, size))), int64(0)
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		isLast := errors.Is(err, io.EOF)
		if err != nil && !isLast {
			return nil, false, err
		}
		r := new(Record)
		switch line = bytes.Trim(line, "\x00 \t\r\n"); {
		case len(line) == 0:
		case json.Unmarshal(line, r) != nil || r.Format == 0 || r.QueryID == "":
			// A kill can cut the last line short.
			if start := `{"format":`; !isLast || !bytes.HasPrefix([]byte(start), line[:min(len(line), len(start))]) {
				return nil, false, fmt.Errorf("line %d is no record of a probe: name a new file, or one of an earlier run", number)
			}
		case r.Format != recordFormat:
			return nil, false, fmt.Errorf("its format %d takes a later a13n-sandbox", r.Format)
		case r.Digests != digests:
			return nil, false, fmt.Errorf("its records were made with %s: name a new file", r.difference(digests))
		case r.Error == nil && kept[key{r.QueryID, r.Attempt}] == nil:
			r.ObservedCatalog, kept[key{r.QueryID, r.Attempt}] = nil, r
			n, err := to.Write(append(line, '\n'))
			if copied += int64(n); err != nil {
				return nil, false, err
			} else if isLast {
				copied = -1
			}
		}
		if isLast {
			return kept, copied == size, nil
		}
	}
}

func (d Digests) difference(other Digests) string {
	switch {
	case d.Corpus != other.Corpus:
		return "other skills"
	case d.Queries != other.Queries:
		return "other queries"
	default:
		return "another agent, model, budget or project"
	}
}

// rewrite replaces the file in one step, by one that is locked already.
func (l *recordLog) rewrite(digests Digests) error {
	path, err := filepath.EvalSymlinks(l.file.Name())
	if err != nil {
		return err
	}
	info, err := l.file.Stat()
	if err != nil {
		return err
	}
	draftPath := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".draft")
	_ = os.Remove(draftPath) // that of a run that was killed here
	draft, err := lockFile(draftPath)
	if err != nil {
		return err
	}
	_, _, err = l.copyKept(draft, digests)
	if err = cmp.Or(err, draft.Chmod(info.Mode()), draft.Sync()); err == nil {
		err = hostfile.Rename(draftPath, path)
	}
	if err != nil {
		return errors.Join(err, draft.Close(), os.Remove(draftPath))
	}
	old := l.file
	l.file = draft
	return old.Close()
}

// add writes a whole line at once.
func (l *recordLog) add(r *Record) error {
	line, err := json.Marshal(r, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err
	}
	if r.ObservedCatalog == nil {
		line = append(line[:len(line)-1], l.staged...)
	} else {
		line = append(line, '\n')
	}
	_, err = l.file.Write(line)
	return err
}

func (l *recordLog) close() error {
	if info, err := l.file.Stat(); l.isNew && err == nil && info.Size() == 0 {
		_ = os.Remove(l.file.Name()) // an empty file does no harm
	}
	return l.file.Close()
}
