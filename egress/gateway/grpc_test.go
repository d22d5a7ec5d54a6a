package gateway

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

func TestEachGRPCMessageArrivesWhenItIsSentAndWhole(t *testing.T) {
	w := newWorld(t)
	certificate, err := w.authority.Certificate("ok.test")
	require.NoError(t, err)
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(certificate)), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		key := metadata.ValueFromIncomingContext(stream.Context(), "key")[0]
		for message := new(wrapperspb.StringValue); stream.RecvMsg(message) == nil; {
			if err := stream.SendMsg(wrapperspb.String(strings.ReplaceAll(message.Value, "KEY", key))); err != nil {
				return err
			}
		}
		return nil
	}))
	listener := w.listen(originIP + ":443")
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	s, roots := w.open(allow("ok.test"), tokenFor("ok.test")), x509.NewCertPool()
	roots.AppendCertsFromPEM(s.authority.PEM())
	conn, err := grpc.NewClient("passthrough:///ok.test:443", grpc.WithTransportCredentials(credentials.NewTLS(&tls.Config{RootCAs: roots})),
		grpc.WithContextDialer(func(_ context.Context, address string) (net.Conn, error) { return s.dial("tcp", address) }))
	require.NoError(t, err)
	defer conn.Close()
	ctx := metadata.AppendToOutgoingContext(t.Context(), "key", s.fixed()["TOK"])
	for _, options := range [][]grpc.CallOption{nil, {grpc.UseCompressor(gzip.Name)}} {
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/echo/Echo", options...)
		require.NoError(t, err)
		// The first ends as the secret starts, and the last has it across two reads.
		for _, text := range []string{"yes", "", "a KEY b", strings.Repeat("x", 32<<10-10) + "KEY"} {
			require.NoError(t, stream.SendMsg(wrapperspb.String(text)))
			got := new(wrapperspb.StringValue)
			require.NoError(t, stream.RecvMsg(got))
			require.Equal(t, strings.ReplaceAll(text, "KEY", strings.Repeat("*", len(token))), got.Value)
		}
		require.NoError(t, stream.CloseSend())
		require.ErrorIs(t, stream.RecvMsg(new(wrapperspb.StringValue)), io.EOF)
	}
}
