package gateway

import (
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/egress/netns"
)

// captureWithout captures a new namespace from a thread that lacks the
// capabilities in mask.
func captureWithout(mask uint32) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with the goroutine
		header, sets := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, [2]unix.CapUserData{}
		err := errors.Join(unix.Unshare(unix.CLONE_NEWNET), unix.Capget(&header, &sets[0]))
		sets[0].Effective &^= mask
		if err = errors.Join(err, unix.Capset(&header, &sets[0])); err != nil {
			result <- err
			return
		}
		sockets, err := netns.Capture()
		closeAll(sockets)
		result <- err
	}()
	return <-result
}

func TestCaptureNamesTheFlagThatItLacks(t *testing.T) {
	require.ErrorContains(t, captureWithout(1<<unix.CAP_NET_ADMIN), "docker run --cap-add NET_ADMIN")
	require.ErrorContains(t, captureWithout(1<<unix.CAP_NET_RAW), "docker run --cap-add NET_RAW")
}

func BenchmarkCapture(b *testing.B) {
	for b.Loop() {
		require.NoError(b, captureWithout(0))
	}
}
