package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABoundedLogKeepsTheLatestRecordsThroughRestarts(t *testing.T) {
	const bound, records = 8 << 10, 500
	directory := t.TempDir()
	open := func(name string) *os.File {
		file, err := os.OpenFile(filepath.Join(directory, name), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
		require.NoError(t, err)
		return file
	}
	for start := 0; start < records; start += 50 {
		log := OpenBounded(open("a"), open("b"), bound)
		for i := range 50 {
			log.Write(Record{Action: fmt.Sprint("call-", start+i)})
		}
		require.NoError(t, log.Close())
	}
	var kept string
	for _, name := range []string{"a", "b"} {
		half, err := os.ReadFile(filepath.Join(directory, name))
		require.NoError(t, err)
		require.Less(t, len(half), bound/2+512)
		kept += string(half)
	}
	for i := records - 20; i < records; i++ {
		require.Contains(t, kept, fmt.Sprintf(`"call-%d"`, i))
	}
}
