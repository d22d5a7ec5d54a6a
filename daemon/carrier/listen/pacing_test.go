package listen

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

func TestLoopbackIsNotPaced(t *testing.T) {
	_, server := connect(t, start(t, plaintext(t), zap.NewNop()), 1)
	raw, err := server.(*conn).SyscallConn()
	require.NoError(t, err)
	require.NoError(t, raw.Control(func(fd uintptr) {
		algorithm, err := unix.GetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION)
		assert.NoError(t, err)
		assert.Equal(t, "reno", algorithm)
	}))
}
