package grpc

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"a13n-sandbox/daemon/carrier/internal/carriertest"
	"a13n-sandbox/daemon/carrier/listen"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/grpcwire"
	"a13n-sandbox/proto/wire"
)

var shared carriertest.Daemon

func TestMain(m *testing.M) {
	carriertest.Main(m, &shared, func(ctx context.Context, log *zap.Logger) error {
		return Carrier{Socket: filepath.Join(shared.Directory, "socket")}.Serve(ctx, shared.Device, log)
	})
}

func dial(t *testing.T, target string, security credentials.TransportCredentials) *grpc.ClientConn {
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// invoke makes a call with none of what package client adds.
func invoke[Result any](ctx context.Context, conn *grpc.ClientConn, params proto.Message) (*Result, error) {
	result := new(Result)
	return result, conn.Invoke(ctx, wire.MethodOf(params).Path, params, result)
}

// A host makes calls in a ready Session, which ctx names.
type host struct {
	*testing.T
	conn *grpc.ClientConn
	ctx  context.Context
}

func openSession(t *testing.T) *host {
	conn := dial(t, "unix://"+shared.Address, insecure.NewCredentials())
	described, err := invoke[eipv1.DeviceDescribeResult](t.Context(), conn, &eipv1.DeviceDescribeParams{})
	require.NoError(t, err)
	opened, err := invoke[eipv1.SessionOpenResult](t.Context(), conn, &eipv1.SessionOpenParams{
		ExpectedDeviceId: "test", ExpectedGeneration: described.GetDevice().GetGeneration(), Configuration: &eipv1.SessionConfiguration{},
	})
	require.NoError(t, err)
	ctx := metadata.AppendToOutgoingContext(t.Context(), grpcwire.SessionKey, opened.GetSession().GetSessionId())
	h := &host{t, conn, ctx}
	_, err = invoke[eipv1.EnvironmentReadinessResult](ctx, h.conn, &eipv1.EnvironmentReadinessParams{})
	require.NoError(t, err)
	return h
}

func (h *host) attach(ctx context.Context, handle string) grpcwire.AttachClient {
	stream, err := grpcwire.Attach(ctx, h.conn)
	require.NoError(h, err)
	require.NoError(h, stream.Send(&eipv1.AttachRequest{Handle: handle}))
	first, err := stream.Recv()
	require.NoError(h, err)
	require.Empty(h, first.GetData())
	return stream
}

func (h *host) openWriter(path string) string {
	opened, err := invoke[eipv1.FileOpenWriterResult](h.ctx, h.conn, &eipv1.FileOpenWriterParams{Path: path, Mode: eipv1.WriteMode_UPSERT})
	require.NoError(h, err)
	return opened.GetWriter()
}

func (h *host) openReader(path string) string {
	opened, err := invoke[eipv1.FileOpenReaderResult](h.ctx, h.conn, &eipv1.FileOpenReaderParams{Path: path})
	require.NoError(h, err)
	return opened.GetReader()
}

func drain(stream grpcwire.AttachClient) (data []byte, err error) {
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return data, nil
		} else if err != nil {
			return data, err
		}
		data = append(data, response.GetData()...)
	}
}

func typeOf(err error) eipv1.ErrorType_Enum { return wire.TypeOf(grpcwire.FromStatus(err)) }

func TestEveryMethodOfTheTableIsServedListedAndHealthy(t *testing.T) {
	conn := dial(t, "unix://"+shared.Address, insecure.NewCredentials())
	reflector, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	require.NoError(t, err)
	require.NoError(t, reflector.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}))
	listed, err := reflector.Recv()
	require.NoError(t, err)

	for _, method := range wire.Methods() {
		if err := conn.Invoke(t.Context(), method.Path, method.NewParams(), method.NewResult()); err != nil {
			assert.NotZero(t, typeOf(err), "%s: %v", method.Path, err)
		}
		service := string(method.Schema.Parent().FullName())
		assert.Contains(t, listed.String(), service)
		health, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{Service: service})
		require.NoError(t, err)
		assert.Equal(t, healthv1.HealthCheckResponse_SERVING, health.GetStatus())
	}
}

func TestOnlyAnOperationThatTheCallerNamedIsReplayed(t *testing.T) {
	h := openSession(t)
	dir := t.TempDir()
	run := func(id string) string {
		result, err := invoke[eipv1.ShellExecResult](h.ctx, h.conn, &eipv1.ShellExecParams{Context: &eipv1.CallContext{OperationId: id}, Request: &eipv1.CommandRequest{
			Cwd: dir, Command: &eipv1.Command{Kind: &eipv1.Command_Shell{Shell: &eipv1.ShellCommand{ProfileId: "default", Script: "printf x >>f; cat f"}}},
		}})
		require.NoError(t, err)
		return string(result.GetOutput().GetStdout().GetPreview())
	}
	assert.Equal(t, []string{"x", "xx", "xxx", "xxx"}, []string{run(""), run(""), run("named"), run("named")})
}

func TestMetadataAndParamsAreChecked(t *testing.T) {
	h := openSession(t)
	stat := func(ctx context.Context, path string) error {
		_, err := invoke[eipv1.FileStatResult](ctx, h.conn, &eipv1.FileStatParams{Path: path})
		return err
	}
	epoch := func(value string) context.Context {
		return metadata.AppendToOutgoingContext(h.ctx, grpcwire.OwnerEpochKey, value)
	}
	assert.NoError(t, stat(epoch("1"), "/"))
	assert.Equal(t, eipv1.ErrorType_CONFLICT, typeOf(stat(epoch("2"), "/")))
	assert.Equal(t, eipv1.ErrorType_INVALID_REQUEST, typeOf(stat(epoch("first"), "/")))
	assert.ErrorContains(t, stat(t.Context(), "/"), grpcwire.SessionKey)
	assert.Equal(t, eipv1.ErrorType_INVALID_PARAMS, typeOf(stat(h.ctx, "")))
	assert.Equal(t, codes.NotFound, status.Code(stat(h.ctx, filepath.Join(t.TempDir(), "absent"))))
	_, err := invoke[eipv1.DeviceDescribeResult](h.ctx, h.conn, &eipv1.DeviceDescribeParams{})
	assert.NoError(t, err, "a Device method ignores the Session")
}

func TestBytesGoUpAndComeBack(t *testing.T) {
	h := openSession(t)
	for _, content := range []string{"", strings.Repeat("\x00\xff\r\n.", chunkBytes)} {
		path, digest := filepath.Join(t.TempDir(), "file"), fmt.Sprintf("%x", sha256.Sum256([]byte(content)))
		writer := h.openWriter(path)
		stream := h.attach(h.ctx, writer)
		for chunk := range slices.Chunk([]byte(content), 100_000) {
			require.NoError(t, stream.Send(&eipv1.AttachRequest{Data: chunk}))
		}
		require.NoError(t, stream.CloseSend())
		_, err := drain(stream)
		require.NoError(t, err)
		_, err = invoke[eipv1.FileCommitWriterResult](h.ctx, h.conn, &eipv1.FileCommitWriterParams{Writer: writer, TransferredBytes: uint64(len(content)), TransferDigest: digest})
		require.NoError(t, err)

		reader := h.openReader(path)
		data, err := drain(h.attach(h.ctx, reader))
		require.NoError(t, err)
		assert.True(t, content == string(data))
		closed, err := invoke[eipv1.FileCloseReaderResult](h.ctx, h.conn, &eipv1.FileCloseReaderParams{Reader: reader})
		require.NoError(t, err)
		assert.Equal(t, digest, closed.GetCompletion().GetDigest())
	}
}

func TestAResetEndsAStreamThatIsWaiting(t *testing.T) {
	h := openSession(t)
	large := filepath.Join(t.TempDir(), "large")
	require.NoError(t, os.WriteFile(large, nil, 0o600))
	require.NoError(t, os.Truncate(large, carriertest.FileBytes))
	for _, handle := range []string{h.openReader(large), h.openWriter(large + ".new")} {
		stream := h.attach(h.ctx, handle)
		for range 2 {
			err := grpcwire.Reset(h.ctx, h.conn, handle)
			require.NoError(t, err)
		}
		_, err := drain(stream)
		assert.Equal(t, eipv1.ErrorType_CANCELLED, typeOf(err))
	}
	err := grpcwire.Reset(h.ctx, h.conn, "other")
	assert.Equal(t, eipv1.ErrorType_INVALID_HANDLE, typeOf(err))
}

func TestACancelledUploadCannotBeCommitted(t *testing.T) {
	h := openSession(t)
	path := filepath.Join(t.TempDir(), "file")
	writer := h.openWriter(path)
	ctx, cancel := context.WithCancel(h.ctx)
	h.attach(ctx, writer)
	cancel()
	assert.Equal(t, eipv1.ErrorType_CANCELLED, h.awaitReset(writer))
	_, err := invoke[eipv1.FileCommitWriterResult](h.ctx, h.conn, &eipv1.FileCommitWriterParams{Writer: writer, TransferDigest: fmt.Sprintf("%x", sha256.Sum256(nil))})
	require.Error(t, err)
	assert.NoFileExists(t, path)
}

func TestTCPTakesTLSAndTheCredential(t *testing.T) {
	certFile, keyFile, config := carriertest.Certificate(t)
	options := Carrier{Options: listen.Options{
		Bind: "127.0.0.1:0", CredentialFile: filepath.Join(t.TempDir(), "token"), CreateCredential: true, TLSCertFile: certFile, TLSKeyFile: keyFile,
	}}
	listener, guard, err := options.listen(zap.NewNop())
	require.NoError(t, err)
	server := newServer(shared.Device.ShareTyped(""), shared.Device.MessageLimits(), guard)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.close() })
	token, err := os.ReadFile(options.CredentialFile)
	require.NoError(t, err)

	conn := dial(t, listener.Addr().String(), credentials.NewTLS(config))
	describe := func(pairs ...string) error {
		_, err := invoke[eipv1.DeviceDescribeResult](metadata.AppendToOutgoingContext(t.Context(), pairs...), conn, &eipv1.DeviceDescribeParams{})
		return err
	}
	require.NoError(t, describe(grpcwire.AuthorizationKey, "Bearer "+string(token)))
	assert.ErrorIs(t, describe(), status.Error(codes.Unauthenticated, listen.ErrNoToken.Error()))
	assert.ErrorIs(t, describe(grpcwire.AuthorizationKey, "Bearer wrong"), status.Error(codes.Unauthenticated, listen.ErrWrongToken.Error()))
	_, err = healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{})
	assert.Equal(t, codes.Unauthenticated, status.Code(err))

	options.Socket = filepath.Join(t.TempDir(), "socket")
	_, _, err = options.listen(zap.NewNop())
	assert.ErrorContains(t, err, "those are for TCP")
}

func TestAnIdleStreamIsResetWhenItsHostLeaves(t *testing.T) {
	h := openSession(t)
	watch, err := invoke[eipv1.WatchOpenResult](h.ctx, h.conn, &eipv1.WatchOpenParams{Path: t.TempDir()})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(h.ctx)
	h.attach(ctx, watch.GetStream().GetReader())
	cancel()
	assert.Equal(t, eipv1.ErrorType_CANCELLED, h.awaitReset(watch.GetStream().GetReader()))
}

// awaitReset returns what attaching says once the daemon has heard. Until then that is a conflict.
func (h *host) awaitReset(handle string) eipv1.ErrorType_Enum {
	ctx, cancel := context.WithTimeout(h.ctx, time.Minute)
	defer cancel()
	kind := eipv1.ErrorType_CONFLICT
	for kind == eipv1.ErrorType_CONFLICT {
		stream, err := grpcwire.Attach(ctx, h.conn)
		require.NoError(h, err)
		require.NoError(h, stream.Send(&eipv1.AttachRequest{Handle: handle}))
		_, err = stream.Recv()
		kind = typeOf(err)
	}
	return kind
}
