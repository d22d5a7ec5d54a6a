//go:build linux

package e2e

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// An outcome is what a call returned, to be judged in the same line.
type outcome[T any] struct {
	result T
	err    error
}

func try[T any](result T, err error) outcome[T] { return outcome[T]{result, err} }

func (o outcome[T]) ok(t *testing.T) T {
	t.Helper()
	require.NoError(t, o.err)
	return o.result
}

func (o outcome[T]) fails(t *testing.T, want eipv1.ErrorType_Enum) *eipv1.ErrorData {
	t.Helper()
	require.Equal(t, want.String(), wire.TypeOf(o.err).String(), "error: %v; result: %v", o.err, o.result)
	failure := wire.AsError(o.err)
	require.Equal(t, wire.Errorf(want, "").GetCode(), failure.GetCode())
	require.NotEmpty(t, failure.GetMessage())
	return failure.GetData()
}

// meanwhile makes a call in the background.
func meanwhile[T any](call func() (T, error)) <-chan outcome[T] {
	done := make(chan outcome[T], 1)
	go func() { done <- try(call()) }()
	return done
}

func named(operationID string) *eipv1.CallContext {
	return &eipv1.CallContext{OperationId: operationID}
}

// napping returns a request to run a script, with the nap wherever it says NAP.
func napping(nap harness.Nap, script string) *eipv1.CommandRequest {
	return harness.Sh(strings.ReplaceAll(script, "NAP", string(nap)))
}

func withStdin(request *eipv1.CommandRequest) *eipv1.CommandRequest {
	request.KeepStdinOpen = true
	return request
}

// noise returns the same bytes of every value on every run.
func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func requireSame(t *testing.T, want, got proto.Message) {
	t.Helper()
	require.True(t, proto.Equal(want, got), "want %v\n got %v", want, got)
}
