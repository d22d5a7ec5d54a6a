//go:build linux

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func TestBinaryFilesMakeTheRoundTrip(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	sizes := []int{0, 1, 2 << 10, 1 << 20, 20<<20 + 1}
	inParallel(t, len(sizes), 1, func(i, _ int) error {
		data, path := noise(sizes[i]), s.Path(strconv.Itoa(i))
		info, err := s.Upload(s.Ctx, bytes.NewReader(data), &eipv1.FileOpenWriterParams{Path: path, Mode: eipv1.WriteMode_CREATE})
		assert.EqualValues(t, len(data), info.GetSizeBytes())
		stored, readErr := os.ReadFile(path)
		assert.True(t, bytes.Equal(data, stored))

		var downloaded bytes.Buffer
		_, downloadErr := s.Download(s.Ctx, &downloaded, &eipv1.FileOpenReaderParams{Path: path})
		assert.True(t, bytes.Equal(data, downloaded.Bytes()))
		return errors.Join(err, readErr, downloadErr)
	})
}

func TestADownloadTakesARange(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	path := s.Write(t, "a", "0123456789")
	for byteRange, want := range map[*eipv1.ByteRange]string{
		{Offset: 7}:                          "789",
		{Offset: 2, Length: new(uint64(3))}:  "234",
		{Offset: 8, Length: new(uint64(99))}: "89",
		{Length: new(uint64(0))}:             "",
		{Offset: math.MaxUint64}:             "",
	} {
		var got strings.Builder
		try(s.Download(s.Ctx, &got, &eipv1.FileOpenReaderParams{Path: path, ByteRange: byteRange})).ok(t)
		require.Equal(t, want, got.String())
	}
}

func TestADownloadMaySkipItsDigest(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Extensions: true})
	data := noise(5<<20 + 1)
	path := s.Write(t, "a", string(data))
	for _, part := range []struct{ from, to int }{{0, len(data)}, {7, 3 << 20}, {1, 10}, {5, 5}} {
		var got bytes.Buffer
		byteRange := &eipv1.ByteRange{Offset: uint64(part.from), Length: new(uint64(part.to - part.from))}
		try(s.Download(s.Ctx, &got, &eipv1.FileOpenReaderParams{Path: path, ByteRange: byteRange, SkipDigest: true})).ok(t)
		require.True(t, bytes.Equal(data[part.from:part.to], got.Bytes()), part)
	}
}

func TestAnUploadAppends(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	try(s.Upload(s.Ctx, strings.NewReader("\xffnew"), &eipv1.FileOpenWriterParams{Path: s.Write(t, "a", "old\x00"), Mode: eipv1.WriteMode_APPEND})).ok(t)
	require.Equal(t, "old\x00\xffnew", s.Read(t, "a"))
}

// A hook is an empty reader and a bottomless writer that runs something when used.
type hook func() error

func (h hook) Read([]byte) (int, error)    { return 0, cmp.Or(h(), io.EOF) }
func (h hook) Write(p []byte) (int, error) { return len(p), h() }

func TestACreateLosesToAFileThatAppearsMeanwhile(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	rival := hook(func() error { return os.WriteFile(s.Path("a"), []byte("first"), 0o644) })
	try(s.Upload(s.Ctx, rival, &eipv1.FileOpenWriterParams{Path: s.Path("a"), Mode: eipv1.WriteMode_CREATE})).fails(t, eipv1.ErrorType_CONFLICT)
	require.Equal(t, "first", s.Read(t, "a"))
	require.Equal(t, []string{"a"}, s.Names(t))
}

func TestAnAbandonedTransferLeavesNothing(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Limits: harness.Limits{"max_concurrent_file_transfers": 1}})
	data, broken := noise(12<<20), errors.New("broken")
	path := s.Write(t, "a", string(data))
	upload := func(ctx context.Context, midway hook) error {
		source := io.MultiReader(bytes.NewReader(data[:1<<20]), midway, bytes.NewReader(data))
		return try(s.Upload(ctx, source, &eipv1.FileOpenWriterParams{Path: path, Mode: eipv1.WriteMode_REPLACE})).err
	}
	download := func(ctx context.Context, midway hook) error {
		return try(s.Download(ctx, midway, &eipv1.FileOpenReaderParams{Path: path})).err
	}
	for _, transfer := range []func(context.Context, hook) error{upload, download, upload} {
		require.ErrorIs(t, transfer(s.Ctx, func() error { return broken }), broken)
		ctx, stop := context.WithCancel(s.Ctx)
		require.ErrorIs(t, transfer(ctx, func() error { stop(); return nil }), context.Canceled)
	}
	require.Equal(t, []string{"a"}, s.Names(t))
	require.Equal(t, digest(data), digest([]byte(s.Read(t, "a"))))
}

func TestATransferEndsWithItsSession(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	closing := hook(sync.OnceValue(func() error { return s.Close(s.Ctx) }))
	_, err := s.Download(s.Ctx, closing, &eipv1.FileOpenReaderParams{Path: s.Write(t, "a", string(noise(12<<20)))})
	require.NotZero(t, wire.TypeOf(err), "%v", err)
}
