package listen

import (
	"io"
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
)

func TestAHostGetsOnlySoManyConnections(t *testing.T) {
	l, token := start(t, plaintext(t), zap.NewNop()), []string{"Bearer s3cret"}
	l.Listener.(*boundedListener).admitted = maxConnections - 1
	_, last := connect(t, l, 1)
	_, extra := connect(t, l, 1)
	_, another := connect(t, l, 1)
	require.NoError(t, l.Authenticate(last.LocalAddr(), token))
	require.ErrorIs(t, l.Authenticate(extra.LocalAddr(), token), ErrFull)
	require.ErrorIs(t, l.Authenticate(extra.LocalAddr(), nil), ErrNoToken, "a peer without the token learns nothing")
	require.NoError(t, l.Authenticate(last.LocalAddr(), token), "those that are open go on")

	require.NoError(t, last.Close())
	require.Error(t, last.Close())
	require.NoError(t, l.Authenticate(extra.LocalAddr(), token))
	require.ErrorIs(t, l.Authenticate(another.LocalAddr(), token), ErrFull, "closing twice makes room once")
}

func TestASocketTakesOnlySoManyConnections(t *testing.T) {
	socket, err := Unix(filepath.Join(t.TempDir(), "s"))
	require.NoError(t, err)
	l := NamingUsers(socket, "grpc")
	defer l.Close()
	l.(*userListener).open.Store(maxConnections - 1)
	accepted := make(chan net.Conn, 3)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			_, _ = conn.Write([]byte("!"))
			accepted <- conn
		}
	}()
	dial := func() error {
		conn, err := net.Dial("unix", l.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
		return err
	}
	require.NoError(t, dial())
	require.ErrorIs(t, dial(), io.EOF)
	require.NoError(t, (<-accepted).Close())
	require.NoError(t, dial())
	require.NoError(t, (<-accepted).Close())
}
