package grpcwire

import (
	"context"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func TestEveryErrorComesBackWholeUnderACodeOfItsOwn(t *testing.T) {
	for number, name := range eipv1.ErrorType_Enum_name {
		kind := eipv1.ErrorType_Enum(number)
		sent := wire.Errorf(kind, "the cause").WithField("path", "missing")
		carried := ToStatus(sent)
		require.True(t, proto.Equal(sent, wire.AsError(FromStatus(carried))), name)
		assert.Contains(t, status.Convert(carried).Message(), "the cause")
		if kind != eipv1.ErrorType_UNSPECIFIED && kind != eipv1.ErrorType_UNKNOWN_OUTCOME {
			assert.NotContains(t, []codes.Code{codes.OK, codes.Unknown, codes.Unavailable}, status.Code(carried), name)
		}
	}
}

// receive returns what a client with the usual limit on metadata gets of a failure.
func receive(t *testing.T, failure error) error {
	listener := bufconn.Listen(1 << 20)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return ToStatus(failure) }))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	conn, err := grpc.NewClient("passthrough:memory", grpc.WithMaxHeaderListSize(8<<10), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	require.NoError(t, err)
	defer func() { assert.NoError(t, conn.Close()) }()
	return FromStatus(conn.Invoke(t.Context(), "/any/Call", new(eipv1.ShellExecParams), new(eipv1.ShellExecResult)))
}

func TestALargeErrorReachesAClientThatTakes8KiBOfMetadata(t *testing.T) {
	stream := &eipv1.OutputInfo{Reference: "output-1", RetainedBytes: 1 << 20, Preview: make([]byte, 64<<10)}
	output := &eipv1.ProcessOutput{Stdout: stream, Stderr: stream}
	for name, data := range map[string]*eipv1.ErrorData{
		"shell.exec": {Output: output}, "process.start": {Process: &eipv1.ProcessInfo{Output: output}}, "a long path": {},
	} {
		sent := wire.Errorf(eipv1.ErrorType_TIMEOUT, "%s: the cause", strings.Repeat("文", 1300))
		proto.Merge(sent.GetData(), data)
		sent.Data.Receipt = &eipv1.Receipt{OperationId: "operation-1"}
		before := proto.Clone(sent)

		err := receive(t, sent)
		require.Equal(t, eipv1.ErrorType_TIMEOUT, wire.TypeOf(err), "%s: %v", name, err)
		require.ErrorContains(t, err, "文: the cause")
		assert.Equal(t, "operation-1", wire.AsError(err).GetData().GetReceipt().GetOperationId())
		assert.Equal(t, data.GetOutput().GetStdout().GetReference(), wire.AsError(err).GetData().GetOutput().GetStdout().GetReference())
		assert.True(t, proto.Equal(before, sent), "the original is untouched")
	}
}

func TestOtherErrorsPassThrough(t *testing.T) {
	require.NoError(t, FromStatus(ToStatus(nil)))
	refused := status.Error(codes.Unauthenticated, "no token")
	assert.Equal(t, refused, FromStatus(refused))
}
