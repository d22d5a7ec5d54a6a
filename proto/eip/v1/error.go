package eipv1

import "strings"

// Error makes an EIP error a Go error, so that errors.As finds it.
func (x *Error) Error() string {
	return strings.ToLower(x.GetData().GetErrorType().String()) + ": " + x.GetMessage()
}

// WithHint replaces the retry hint and returns x.
func (x *Error) WithHint(hint RetryHint_Enum) *Error {
	x.Data.RetryHint = hint
	return x
}

// WithField names the parameter at fault, with a fixed word for the fault, and returns x.
func (x *Error) WithField(field, detail string) *Error {
	x.Data.Field, x.Data.SafeDetail = field, detail
	return x
}
