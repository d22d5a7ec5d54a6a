package wire

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// maxMessageBytes keeps an error that quotes its input from outgrowing a response.
const maxMessageBytes = 4096

// Errorf returns an EIP error with the code and the usual retry hint of its type.
func Errorf(kind eipv1.ErrorType_Enum, format string, args ...any) *eipv1.Error {
	message := fmt.Sprintf(format, args...)
	if len(message) > maxMessageBytes {
		// The cause usually comes last, so the middle goes.
		message = message[:maxMessageBytes/2] + "…" + message[len(message)-maxMessageBytes/2:]
	}
	value := kind.Descriptor().Values().ByNumber(protoreflect.EnumNumber(kind))
	return &eipv1.Error{
		Code:    option[*eipv1.ErrorRules](value, eipv1.E_Error).GetCode(),
		Message: strings.ToValidUTF8(message, "\uFFFD"),
		Data: &eipv1.ErrorData{
			ErrorType:     kind,
			RetryHint:     usualHint(kind),
			DispatchStage: eipv1.DispatchStage_PRE_DISPATCH,
		},
	}
}

func usualHint(kind eipv1.ErrorType_Enum) eipv1.RetryHint_Enum {
	switch kind {
	case eipv1.ErrorType_BUSY:
		return eipv1.RetryHint_AFTER_CAPACITY
	case eipv1.ErrorType_UNKNOWN_OUTCOME, eipv1.ErrorType_OPERATION_IN_PROGRESS, eipv1.ErrorType_CLEANUP_FAILED:
		return eipv1.RetryHint_RECONCILE_FIRST
	case eipv1.ErrorType_PROVIDER_UNAVAILABLE:
		return eipv1.RetryHint_SAME_REQUEST
	default:
		return eipv1.RetryHint_NEVER
	}
}

// AsError returns the EIP error in err's chain. A context's errors become
// timeout and cancelled, anything else internal_error, and nil stays nil.
func AsError(err error) *eipv1.Error {
	if failure, ok := errors.AsType[*eipv1.Error](err); ok {
		return failure
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return Errorf(eipv1.ErrorType_TIMEOUT, "the operation's deadline passed")
	case errors.Is(err, context.Canceled):
		return Errorf(eipv1.ErrorType_CANCELLED, "the operation was cancelled")
	default:
		return Errorf(eipv1.ErrorType_INTERNAL_ERROR, "%v", err)
	}
}

// TypeOf returns the type of the EIP error in err's chain, or UNSPECIFIED if there is none.
func TypeOf(err error) eipv1.ErrorType_Enum {
	failure, _ := errors.AsType[*eipv1.Error](err)
	return failure.GetData().GetErrorType()
}

// option returns one of the schema's own options, or nil where it is not set.
func option[T proto.Message](d protoreflect.Descriptor, extension protoreflect.ExtensionType) T {
	value, _ := proto.GetExtension(d.Options(), extension).(T)
	return value
}

// DetailReadOnly is the safe_detail of a file call that met a read-only file system.
const DetailReadOnly = "read_only_file_system"

// DetailNoHistory is the safe_detail of a history call that came before history.start.
const DetailNoHistory = "history_not_begun"
