//go:build linux

package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestARetryNeverRunsAgainHoweverManyOperationsLieBetween(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Ordinary: true, Limits: harness.Limits{"max_operation_records": 8, "max_device_operation_records": 8}})
	// 1,100 is enough that the first IDs go from memory to the file.
	for _, between := range []struct {
		session *harness.Session
		count   int
	}{{s, 1100}, {s.Daemon.Open(t), 20}} {
		name := fmt.Sprint("after-", between.count)
		params := &eipv1.FileWriteTextParams{Context: named(name), Path: s.Write(t, name, ""), Mode: eipv1.WriteMode_APPEND, Text: "hit\n"}
		try(s.FileWriteText(s.Ctx, params)).ok(t)
		for range between.count {
			try(between.session.FileMkdir(s.Ctx, &eipv1.FileMkdirParams{Path: params.GetPath()})).fails(t, eipv1.ErrorType_CONFLICT)
		}
		try(s.FileWriteText(s.Ctx, params)).fails(t, eipv1.ErrorType_UNKNOWN_OUTCOME)
		require.Equal(t, "hit\n", s.Read(t, name))
	}
}
