// Package grpcwire is what EIP's gRPC clients and servers agree on besides the
// schema: the names of metadata, and how an EIP error travels as a status.
package grpcwire

import (
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// The keys of a call's metadata.
const (
	// AuthorizationKey holds "Bearer " and the token. A Unix socket needs none.
	AuthorizationKey = "authorization"
	// SessionKey holds the Session's ID, in every call that belongs to one.
	SessionKey = "eip-session"
	// OwnerEpochKey holds a decimal owner epoch, which is checked only where it is given.
	OwnerEpochKey = "eip-owner-epoch"
)

// A status travels in trailers, in base64, and most clients lose the whole of it past 8 KiB.
const (
	maxDetailBytes = 3 << 10
	maxTextBytes   = 512 // of the status's own message, and of each text in a detail that was too large
)

// ToStatus returns err as a gRPC status whose detail is the EIP error. One too
// large for a status has its message and output previews shortened. Nil stays nil.
func ToStatus(err error) error {
	if err == nil {
		return nil
	}
	failure := wire.AsError(err)
	plain := status.New(codeOf(failure.GetData().GetErrorType()), shorten(failure.Error()))
	if proto.Size(failure) > maxDetailBytes {
		failure = abridged(failure)
	}
	if detailed, err := plain.WithDetails(failure); err == nil {
		return detailed.Err()
	}
	return plain.Err()
}

// abridged works on a copy, as the ledger may keep the original.
func abridged(whole *eipv1.Error) *eipv1.Error {
	failure := proto.CloneOf(whole)
	failure.Message = shorten(failure.GetMessage())
	for _, output := range []*eipv1.ProcessOutput{failure.GetData().GetOutput(), failure.GetData().GetProcess().GetOutput()} {
		for _, stream := range []*eipv1.OutputInfo{output.GetStdout(), output.GetStderr()} {
			if len(stream.GetPreview()) > maxTextBytes {
				stream.Preview = stream.GetPreview()[:maxTextBytes]
			}
		}
	}
	return failure
}

// shorten drops the middle, since the cause usually comes last.
func shorten(text string) string {
	if len(text) <= maxTextBytes {
		return text
	}
	return strings.ToValidUTF8(text[:maxTextBytes/2]+"…"+text[len(text)-maxTextBytes/2:], "")
}

// FromStatus returns the *eipv1.Error in a status's details. An error without
// one came from gRPC itself or from authentication, and is returned as it is.
func FromStatus(err error) error {
	for _, detail := range status.Convert(err).Details() {
		if failure, ok := detail.(*eipv1.Error); ok {
			return failure
		}
	}
	return err
}

// codeOf never returns Unavailable, which tells gRPC's clients and proxies that
// the call may simply be sent again.
func codeOf(kind eipv1.ErrorType_Enum) codes.Code {
	switch kind {
	case eipv1.ErrorType_PARSE_ERROR, eipv1.ErrorType_INVALID_REQUEST, eipv1.ErrorType_INVALID_PARAMS:
		return codes.InvalidArgument
	case eipv1.ErrorType_METHOD_NOT_FOUND, eipv1.ErrorType_UNSUPPORTED:
		return codes.Unimplemented
	case eipv1.ErrorType_NOT_INITIALIZED, eipv1.ErrorType_ALREADY_INITIALIZED, eipv1.ErrorType_PROTOCOL_INCOMPATIBLE,
		eipv1.ErrorType_STALE_GENERATION, eipv1.ErrorType_COMMAND_START_FAILED, eipv1.ErrorType_EXECUTION_ISOLATION_FAILED:
		return codes.FailedPrecondition
	case eipv1.ErrorType_DENIED:
		return codes.PermissionDenied
	case eipv1.ErrorType_NOT_FOUND_OR_DENIED, eipv1.ErrorType_INVALID_HANDLE:
		return codes.NotFound
	case eipv1.ErrorType_BUSY, eipv1.ErrorType_QUOTA_EXCEEDED, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED:
		return codes.ResourceExhausted
	case eipv1.ErrorType_TIMEOUT:
		return codes.DeadlineExceeded
	case eipv1.ErrorType_CANCELLED:
		return codes.Canceled
	case eipv1.ErrorType_CONFLICT, eipv1.ErrorType_OPERATION_IN_PROGRESS:
		return codes.Aborted
	case eipv1.ErrorType_INTEGRITY_MISMATCH:
		return codes.DataLoss
	case eipv1.ErrorType_INTERNAL_ERROR, eipv1.ErrorType_PROVIDER_UNAVAILABLE, eipv1.ErrorType_CLEANUP_FAILED:
		return codes.Internal
	default:
		return codes.Unknown
	}
}
