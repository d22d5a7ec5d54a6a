package config

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"a13n-sandbox/session"
)

func limits(members string) launch { return inline(`{"limits":{` + members + `}}`) }

func quota(each, all uint64) session.Quota { return session.Quota{Session: each, Device: all} }

func TestEachLimitReachesItsField(t *testing.T) {
	assert.Equal(t, session.Limits{
		Sessions: 1, Operations: quota(2, 3), OperationRecords: quota(4, 5), Processes: quota(6, 7), ProcessRecords: quota(8, 9),
		Transfers: quota(10, 11), TransferRecords: quota(12, 13), SpoolBytes: quota(140, 150), SpoolObjects: quota(16, 17),
		StagedBytes: quota(18, 19), StagedObjects: quota(20, 21), Streams: quota(30, 31),
		RequestBytes: 22, ResponseBytes: 23, FrameBytes: 26, FileBytes: 27, StreamBytes: 29, PreviewBytes: 28,
		OperationDuration: time.Second, OperationRecordTTL: 2 * time.Second,
		TransferDuration: 3 * time.Second, TransferIdle: 4 * time.Second, TransferRecordTTL: 5 * time.Second,
	}, limits(`"max_sessions":1,"max_concurrent_operations":2,"max_device_concurrent_operations":3,
		"max_operation_records":4,"max_device_operation_records":5,"max_processes":6,"max_device_processes":7,
		"max_process_records":8,"max_device_process_records":9,"max_concurrent_file_transfers":10,"max_device_file_transfers":11,
		"max_file_transfer_records":12,"max_device_file_transfer_records":13,"max_spool_bytes":140,"max_device_spool_bytes":150,
		"max_spool_objects":16,"max_device_spool_objects":17,"max_staged_file_bytes":18,"max_device_staged_file_bytes":19,
		"max_staged_file_objects":20,"max_device_staged_file_objects":21,"max_request_bytes":22,"max_response_bytes":23,
		"max_streams":30,"max_device_streams":31,"max_transfer_frame_bytes":26,"max_file_bytes":27,"max_output_bytes_per_stream":29,"max_output_preview_bytes":28,
		"max_operation_duration_ms":1000,"operation_record_ttl_ms":2000,"max_file_transfer_duration_ms":3000,
		"file_transfer_idle_ttl_ms":4000,"file_transfer_record_ttl_ms":5000`).load(t).Sessions.Limits)
}

func TestDefaultsMakeWay(t *testing.T) {
	for members, change := range map[string]func(*session.Limits){
		`"max_output_bytes_per_stream":100`: func(l *session.Limits) { l.StreamBytes, l.PreviewBytes = 100, 100 },
		`"max_device_processes":4`:          func(l *session.Limits) { l.Processes = quota(4, 4) },
		`"max_processes":5000`: func(l *session.Limits) {
			l.Processes, l.ProcessRecords = quota(5000, 5000), quota(5000, 5000)
		},
		`"max_device_spool_bytes":1001`: func(l *session.Limits) {
			l.SpoolBytes, l.StreamBytes, l.PreviewBytes = quota(1001, 1001), 500, 500
		},
	} {
		want := session.DefaultLimits()
		change(&want)
		assert.Equal(t, want, limits(members).load(t).Sessions.Limits, members)
	}
	assert.Equal(t, 5*time.Second, env("IDLE_TIMEOUT_MS=10000").load(t).DisconnectGrace)
	assert.Equal(t, time.Millisecond, env("IDLE_TIMEOUT_MS=1").load(t).DisconnectGrace)
	assert.Equal(t, 90*time.Minute, env("DISCONNECT_GRACE_MS=3600000").load(t).IdleTimeout)
	assert.Zero(t, env("DISCONNECT_GRACE_MS=60000").load(t).IdleTimeout)
}

func TestConflictNamesTheLimitsThatWereSet(t *testing.T) {
	_, err := limits(`"max_output_preview_bytes":600,"max_device_spool_bytes":1000`).try(t)
	require.ErrorContains(t, err, "limits.max_device_spool_bytes in A13N_ENVD_CONFIG_JSON is too small for limits.max_output_preview_bytes in")
	_, err = limits(`"max_spool_bytes":1`).try(t)
	require.ErrorContains(t, err, "limits.max_spool_bytes in A13N_ENVD_CONFIG_JSON must be at least 2")
}

// The longest chain of relations fails exactly when no choice of the unset limits could work.
func TestLimitsSettleWheneverTheyCan(t *testing.T) {
	keys := []string{"max_output_preview_bytes", "max_output_bytes_per_stream", "max_spool_bytes", "max_device_spool_bytes"}
	rapid.Check(t, func(r *rapid.T) {
		var members []string
		given, least, possible := map[int]uint64{}, uint64(1), true
		for i, key := range keys {
			if key == "max_spool_bytes" {
				least *= 2
			}
			if rapid.Bool().Draw(r, "set") {
				given[i] = 1 << rapid.IntRange(0, 61).Draw(r, key)
				members = append(members, fmt.Sprintf("%q:%d", key, given[i]))
				possible, least = possible && given[i] >= least, given[i]
			}
		}
		config, err := limits(strings.Join(members, ",")).try(t)
		require.Equal(r, possible, err == nil, "%v", err)
		if err != nil {
			return
		}
		l := config.Daemon.Sessions.Limits
		require.True(r, 0 < l.PreviewBytes && l.PreviewBytes <= l.StreamBytes &&
			2*l.StreamBytes <= l.SpoolBytes.Session && l.SpoolBytes.Session <= l.SpoolBytes.Device, "%+v", l)
		for i, value := range given {
			require.Equal(r, value, []uint64{l.PreviewBytes, l.StreamBytes, l.SpoolBytes.Session, l.SpoolBytes.Device}[i])
		}
	})
}
