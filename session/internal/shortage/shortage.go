// Package shortage recognizes the failures that come from a temporary lack of resources.
package shortage

import (
	"errors"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Is reports whether err comes of a lack of descriptors or memory, and so says nothing about what was asked for.
func Is(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM)
}

// BusyOr returns BUSY, which tells a Host to retry, if err is a shortage, and otherwise kind.
func BusyOr(kind eipv1.ErrorType_Enum, err error) eipv1.ErrorType_Enum {
	if Is(err) {
		return eipv1.ErrorType_BUSY
	}
	return kind
}
