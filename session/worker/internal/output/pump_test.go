package output

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestATerminalEndsOnlyAtItsSecondEIO(t *testing.T) {
	results := []error{unix.EAGAIN, unix.EIO, nil, unix.EIO, unix.EIO}
	read := func() (_ int, err error) {
		err, results = results[0], results[1:]
		return 0, err
	}
	for _, want := range []error{unix.EAGAIN, nil, unix.EIO} {
		_, err := confirmEnd(read)
		require.Equal(t, want, err)
	}
	require.Empty(t, results)
}
