package listen

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"golang.org/x/sys/unix"

	"a13n-sandbox/daemon/carrier/internal/carriertest"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session"
)

func plaintext(t *testing.T) Options {
	path := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(path, []byte("s3cret\n"), 0o600))
	return Options{Bind: "127.0.0.1:0", CredentialFile: path, PlaintextScope: scopeLoopback}
}

func start(t *testing.T, options Options, log *zap.Logger) *Listener {
	l, err := TCP(options, "h2", log)
	require.NoError(t, err)
	t.Cleanup(func() { _ = l.Close() })
	return l
}

// connect returns both ends of a connection from the loopback address 127.0.0.host.
func connect(t *testing.T, l *Listener, host byte) (client, server net.Conn) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IP{127, 0, 0, host}}}
	client, err := dialer.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	require.NoError(t, client.SetDeadline(time.Now().Add(time.Minute)))
	server, err = l.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return client, server
}

func isOpen(server net.Conn) bool { return server.SetDeadline(time.Time{}) == nil }

func TestUnsafeOrBrokenOptionsAreRefused(t *testing.T) {
	cert, key, _ := carriertest.Certificate(t)
	_, otherKey, _ := carriertest.Certificate(t)
	for want, change := range map[string]func(*Options){
		"numeric address":              func(o *Options) { o.Bind = "localhost:0" },
		"needs a credential file":      func(o *Options) { o.CredentialFile = "" },
		"no such file":                 func(o *Options) { o.CredentialFile += ".absent" },
		"travels in the clear":         func(o *Options) { o.PlaintextScope = "" },
		"not a loopback address":       func(o *Options) { o.Bind = "0.0.0.0:0" },
		"both a certificate file and":  func(o *Options) { o.TLSKeyFile = key },
		"contradicts TLS":              func(o *Options) { o.TLSCertFile, o.TLSKeyFile = cert, key },
		"does not match public key":    func(o *Options) { o.TLSCertFile, o.TLSKeyFile, o.PlaintextScope = cert, otherKey, "" },
		"cannot use the TLS certifica": func(o *Options) { o.TLSCertFile, o.TLSKeyFile, o.PlaintextScope = o.CredentialFile, key, "" },
	} {
		options := plaintext(t)
		change(&options)
		_, err := TCP(options, "h2", zap.NewNop())
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlyTheExactTokenPasses(t *testing.T) {
	core, logs := observer.New(zap.DebugLevel)
	l := start(t, plaintext(t), zap.New(core))
	_, server := connect(t, l, 1)
	assert.Equal(t, ErrNoToken, l.Authenticate(server.LocalAddr(), nil))
	for value, want := range map[string]error{
		"Bearer s3cret": nil, "s3cret": ErrNoToken, "bearer s3cret": ErrNoToken,
		"Bearer ": ErrWrongToken, "Bearer s3cre": ErrWrongToken, "Bearer s3cret2": ErrWrongToken, "Bearer  s3cret": ErrWrongToken,
	} {
		assert.Equal(t, want, l.Authenticate(server.LocalAddr(), []string{value}), value)
	}
	assert.Equal(t, ErrWrongToken, l.Authenticate(server.LocalAddr(), []string{"Bearer s3cret", "Bearer other"}))
	assert.Equal(t, map[string]any{"peer": server.RemoteAddr().String(), "error": ErrNoToken.Error()}, logs.All()[0].ContextMap())
}

func TestTLSOffersTheProtocolAndStillFindsTheConnection(t *testing.T) {
	options := plaintext(t)
	var config *tls.Config
	options.TLSCertFile, options.TLSKeyFile, config = carriertest.Certificate(t)
	options.PlaintextScope, config.ServerName, config.NextProtos = "", "127.0.0.1", []string{"h2"}
	l := start(t, options, zap.NewNop())
	client, server := connect(t, l, 1)
	go func() { _, _ = server.Write([]byte("x")) }()
	secure := tls.Client(client, config)
	_, err := secure.Read(make([]byte, 1))
	require.NoError(t, err)
	assert.Equal(t, "h2", secure.ConnectionState().NegotiatedProtocol)
	assert.NoError(t, l.Authenticate(server.LocalAddr(), []string{"Bearer s3cret"}))
}

func TestAPeerWithManyUnauthenticatedConnectionsDisplacesOnlyItsOwn(t *testing.T) {
	l := start(t, plaintext(t), zap.NewNop())
	l.Listener.(*boundedListener).patience = time.Hour
	_, host := connect(t, l, 2)
	require.NoError(t, l.Authenticate(host.LocalAddr(), []string{"Bearer s3cret"}))
	_, newcomer := connect(t, l, 1)

	const excess = 10
	var crowd []net.Conn
	for range maxUnauthenticated - 1 + excess {
		_, server := connect(t, l, 2)
		crowd = append(crowd, server)
	}
	for i, server := range crowd {
		require.Equal(t, i >= excess, isOpen(server), "connection %d", i)
	}
	assert.True(t, isOpen(newcomer))

	require.NoError(t, l.Close())
	assert.False(t, isOpen(newcomer))
	assert.True(t, isOpen(host), "a Host is still owed its answers")
}

func TestASilentConnectionIsDropped(t *testing.T) {
	l := start(t, plaintext(t), zap.NewNop())
	l.Listener.(*boundedListener).patience = time.Millisecond
	client, _ := connect(t, l, 1)
	_, err := client.Read(make([]byte, 1))
	assert.ErrorIs(t, err, io.EOF)
}

func TestASocketIsPrivateWhateverTheUmask(t *testing.T) {
	defer unix.Umask(unix.Umask(0))
	path := filepath.Join(t.TempDir(), "new", "s")
	l, err := Unix(path)
	require.NoError(t, err)
	info, err := os.Lstat(path)
	require.NoError(t, err)
	assert.Equal(t, os.ModeSocket|0o600, info.Mode())
	require.NoError(t, l.Close())
	assert.NoFileExists(t, path)
}

func TestOnlyAStaleSocketIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	first, err := Unix(path)
	require.NoError(t, err)
	_, err = Unix(path)
	require.ErrorContains(t, err, "another process is listening")

	first.(*net.UnixListener).SetUnlinkOnClose(false)
	require.NoError(t, first.Close())
	second, err := Unix(path)
	require.NoError(t, err)
	require.NoError(t, second.Close())

	require.NoError(t, os.WriteFile(path, []byte("mine"), 0o600))
	for name, want := range map[string]string{path: "another kind of file", "@abstract": "must be absolute", path + strings.Repeat("x", 108): "107 bytes"} {
		_, err = Unix(name)
		assert.ErrorContains(t, err, want)
	}
	assert.FileExists(t, path)
}

func TestAFileThatCommandsCanReadIsWarnedOf(t *testing.T) {
	dir, err := os.MkdirTemp("/tmp", "exposed") // a test's own directories are closed to others
	require.NoError(t, err)
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "token")
	require.NoError(t, os.WriteFile(path, nil, 0o600))

	self := session.Execution{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}
	colleague, other := session.Execution{UID: 61234, GID: self.GID}, session.Execution{UID: 61234, GID: 61234}
	for _, c := range []struct {
		as        session.Execution
		dir, file os.FileMode
		warnings  int
	}{
		{self, 0o700, 0o600, 1},
		{other, 0o755, 0o640, 0},
		{colleague, 0o755, 0o640, 1},
		{other, 0o755, 0o644, 1},
		{other, 0o700, 0o644, 0},
		{other, 0o777, 0o600, 1},
		{other, 0o777 | os.ModeSticky, 0o600, 0},
	} {
		require.NoError(t, os.Chmod(dir, c.dir))
		require.NoError(t, os.Chmod(path, c.file))
		core, logs := observer.New(zap.WarnLevel)
		WarnIfExposed(zap.New(core), session.Options{Execution: c.as}, "", path)
		WarnIfExposed(zap.New(core), session.Options{Execution: c.as, Egress: session.Egress{Mode: eipv1.EgressMode_DENY}}, path) // hidden there
		assert.Equal(t, c.warnings, logs.Len(), "%+v", c)
	}
}
