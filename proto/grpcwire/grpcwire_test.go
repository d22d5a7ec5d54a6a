package grpcwire

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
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

func TestOtherErrorsPassThrough(t *testing.T) {
	require.NoError(t, FromStatus(ToStatus(nil)))
	refused := status.Error(codes.Unauthenticated, "no token")
	assert.Equal(t, refused, FromStatus(refused))
}
