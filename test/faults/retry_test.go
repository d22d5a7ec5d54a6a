//go:build linux

package faults

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func TestAFullRuntimeDirectoryRefusesNoFreshIDAndRepeatsNoOperation(t *testing.T) {
	t.Parallel()
	runtime := newDisk(t)
	s := harness.Open(t, harness.Config{Limits: harness.Limits{"max_operation_records": 8}, Env: []string{"A13N_ENVD_RUNTIME_DIR=" + runtime.path("run")}})
	defer runtime.fill(t)()
	mkdir := func(i int) error {
		_, err := s.FileMkdir(s.Ctx, &eipv1.FileMkdirParams{Context: &eipv1.CallContext{OperationId: strconv.Itoa(i)}, Path: s.Path(strconv.Itoa(i))})
		return err
	}
	// Enough that the daemon tries to write IDs out.
	for i := range 1100 {
		require.NoError(t, mkdir(i))
	}
	for i := 0; i < 1000; i += 50 {
		require.Equal(t, eipv1.ErrorType_UNKNOWN_OUTCOME, wire.TypeOf(mkdir(i)))
	}
}
