//go:build linux

package e2e

import (
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"a13n-sandbox/test/internal/harness"
)

// TestEveryCarrier repeats, over the networked carriers, the tests whose outcome
// a carrier could change. SANDBOX_TEST_CARRIER moves the whole suite to one.
func TestEveryCarrier(t *testing.T) {
	t.Parallel()
	harness.Over(t, harness.Networked, func(t *testing.T) {
		for _, test := range []func(*testing.T){
			TestDescriptorsStayAsFirstGiven,
			TestOnlySessionMethodsPassBeforeReadiness,
			TestASessionThatCannotBeAsAskedIsRefused,
			TestDirectoriesAreListedWithoutASession,
			TestClosingASessionEndsItsWorkAndKeepsItsFiles,
			TestHandlesBelongToOneSession,
			TestACommandThatKillsItsWorkerEndsOnlyItsSession,
			TestCommandsInheritNoDescriptors,
			TestDaemonSettingsStayOutOfCommands,
			TestEveryEndingHasItsStatus,
			TestBadCommandsAreRefusedBeforeTheyRun,
			TestStdinIsWrittenUntilItIsClosed,
			TestBinaryOutputComesBackIntactOnBothStreams,
			TestAWaitingReadReturnsAsBytesArrive,
			TestRunKillsACommandWhoseStreamsFail,
			TestEndingAContextEndsTheCommand,
			TestARequestTooLargeCostsOnlyItself,
			TestAFullSessionCanStillBeDrained,
			TestRacingRetriesRunOnce,
			TestARetriedWriteGetsTheIdenticalResult,
			TestARetriedFailureFailsAgainUnchanged,
			TestARunningCommandIsInProgressUntilCancelled,
			TestEachFileFaultHasItsErrorType,
			TestBinaryFilesMakeTheRoundTrip,
			TestADownloadTakesARange,
			TestADownloadMaySkipItsDigest,
			TestACreateLosesToAFileThatAppearsMeanwhile,
			TestAnAbandonedTransferLeavesNothing,
			TestATransferEndsWithItsSession,
			TestTransfersHaveSlots,
			TestFilesHaveACeiling,
			TestLogsAreJSONLines,
		} {
			function := runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name()
			t.Run(strings.TrimPrefix(path.Ext(function), ".Test"), test)
		}
	})
}
