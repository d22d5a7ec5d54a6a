package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"hash"
	"io"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// contentsPerCall is the most that history.read takes.
const contentsPerCall = 4096

var errStalledPages = errors.New("the daemon's next page does not follow its last")

// IsNoHistory reports whether a history call has failed because history.start has not been called.
func IsNoHistory(err error) bool {
	failure, _ := errors.AsType[*eipv1.Error](err)
	return failure.GetData().GetSafeDetail() == wire.DetailNoHistory
}

// Steps returns all those of the number from and above, and the number of the current one.
func (s *Session) Steps(ctx context.Context, from uint64) (steps []*eipv1.Step, current uint64, _ error) {
	for {
		page, err := s.HistoryList(ctx, &eipv1.HistoryListParams{From: from})
		if err != nil {
			return nil, 0, err
		}
		if steps = append(steps, page.GetSteps()...); !page.GetMore() {
			return steps, page.GetCurrent(), nil
		} else if len(steps) == 0 || steps[len(steps)-1].GetNumber() < from {
			return nil, 0, errStalledPages
		}
		from = steps[len(steps)-1].GetNumber() + 1
	}
}

// Changes returns all the pages of history.changes, and the step that they lead to.
func (s *Session) Changes(ctx context.Context, params *eipv1.HistoryChangesParams) (changes []*eipv1.EntryChange, to *eipv1.Step, _ error) {
	for params = proto.CloneOf(params); ; {
		page, err := s.HistoryChanges(ctx, params)
		if err != nil {
			return nil, nil, err
		}
		if changes = append(changes, page.GetChanges()...); !page.GetMore() {
			return changes, page.GetTo(), nil
		} else if len(changes) == 0 || bytes.Compare(changes[len(changes)-1].GetPath(), params.GetAfter()) <= 0 {
			return nil, nil, errStalledPages
		}
		params.To, params.After = new(page.GetTo().GetNumber()), changes[len(changes)-1].GetPath()
	}
}

// ReadContents calls each with the content of each of files, in their order. Its reader fails, in place of
// ending, if the bytes do not match the entry. What each leaves unread is read and checked for it.
func (s *Session) ReadContents(ctx context.Context, files []*eipv1.Entry, each func(i int, content io.Reader) error) error {
	for first := 0; first < len(files); first += contentsPerCall {
		batch, params := files[first:min(first+contentsPerCall, len(files))], new(eipv1.HistoryReadParams)
		for _, file := range batch {
			params.Sha256 = append(params.Sha256, file.GetSha256())
		}
		opened, err := s.HistoryRead(ctx, params)
		if err != nil {
			return err
		}
		stream := s.ReadStream(ctx, opened.GetStream())
		for i := 0; i < len(batch) && err == nil; i++ {
			content := &checkedContent{stream: stream, entry: batch[i], left: batch[i].GetSize(), hash: sha256.New()}
			if err = each(first+i, content); err == nil {
				_, err = io.Copy(io.Discard, content)
			}
		}
		if err == nil {
			_, err = io.Copy(io.Discard, io.LimitReader(stream, 1)) // up to the end, so that the stream is closed and not reset
		}
		if err := cmp.Or(err, stream.Close()); err != nil {
			return err
		}
	}
	return nil
}

type checkedContent struct {
	stream io.Reader
	entry  *eipv1.Entry
	left   uint64
	hash   hash.Hash
}

func (c *checkedContent) Read(p []byte) (int, error) {
	if c.left == 0 && bytes.Equal(c.hash.Sum(nil), c.entry.GetSha256()) {
		return 0, io.EOF
	} else if c.left == 0 {
		return 0, wire.Errorf(eipv1.ErrorType_INTEGRITY_MISMATCH, "a content does not have the SHA-256 %x", c.entry.GetSha256())
	}
	n, err := c.stream.Read(p[:min(uint64(len(p)), c.left)])
	c.left -= uint64(n)
	c.hash.Write(p[:n])
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
