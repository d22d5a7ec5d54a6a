package transfer

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/quota"
)

// lyingFiles claim a size for whatever they open.
type lyingFiles struct{ Files }

func (lyingFiles) OpenSource(_ context.Context, path string) (*os.File, *eipv1.FileInfo, error) {
	file, err := os.Open(path)
	return file, &eipv1.FileInfo{SizeBytes: new(uint64(4096))}, err
}

// Files in /proc show more to a reader who is root, whoever opened them.
func TestAWorkerCannotMakeTheDaemonReadAFileThatShowsNoSize(t *testing.T) {
	table := NewTable(lyingFiles{}, Limits{TransferBytes: 1 << 20, Duration: time.Hour, Idle: time.Hour},
		Quotas{Transfers: quota.New(1), Records: quota.New(1)})
	defer table.Wait()
	defer table.Close()
	opened, err := table.OpenReader(t.Context(), &eipv1.FileOpenReaderParams{Path: "/proc/self/stat"})
	require.NoError(t, err)
	download, err := table.Attach(opened.GetReader())
	require.NoError(t, err)
	require.NoError(t, download.Send(4096, func(wire.Chunk) error { return errors.New("bytes came") }))
}
