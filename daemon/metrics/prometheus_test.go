package metrics

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// parseExposition returns each series' value, by its type, name and labels.
func parseExposition(t *testing.T, text []byte) map[string]float64 {
	t.Helper()
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	require.NoError(t, err)
	values := map[string]float64{}
	for name, family := range families {
		assert.NotEmpty(t, family.GetHelp(), name)
		for _, series := range family.GetMetric() {
			key := family.GetType().String() + " " + name
			for _, label := range series.GetLabel() {
				key += " " + label.GetName() + "=" + label.GetValue()
			}
			require.NotContains(t, values, key)
			values[key] = series.GetGauge().GetValue() + series.GetCounter().GetValue()
		}
	}
	return values
}

func TestPrometheusReadsThisMachine(t *testing.T) {
	response := httptest.NewRecorder()
	Serve(response, New(Options{}, threeSessions).Sample(t.Context()))
	require.Equal(t, http.StatusOK, response.Code)
	assert.Equal(t, expfmt.TypeTextPlain, expfmt.ResponseFormat(response.Header()).FormatType())

	values := parseExposition(t, response.Body.Bytes())
	assert.EqualValues(t, 3, values["GAUGE a13n_envd_sessions"])
	assert.Positive(t, values["GAUGE a13n_envd_system_memory_size_bytes"])
	assert.Positive(t, values["COUNTER a13n_envd_system_cpu_seconds_total mode=user"])
	assert.Contains(t, values, "COUNTER a13n_envd_network_receive_bytes_total interface=lo")
}

func TestPrometheusGetsBaseUnitsAndLabelsAsTheyAre(t *testing.T) {
	const odd = "/a\"} 1\nb\\n é"
	values := parseExposition(t, expose(&eipv1.MetricsSample{
		SampleAgeMs: 250,
		System:      &eipv1.SystemMetrics{CpuBusyPercent: new(50.0)},
		CgroupV2:    limitedCgroup(),
		Filesystems: map[string]*eipv1.FilesystemObservation{"hung": {}},
		LocalFilesystems: &eipv1.FilesystemInventory{
			Filesystems: map[string]*eipv1.FilesystemObservation{odd: {Metrics: &eipv1.FilesystemMetrics{TotalBytes: 7}}},
		},
	}))
	assert.Subset(t, values, map[string]float64{
		"GAUGE a13n_envd_sample_age_seconds":                                      0.25,
		"GAUGE a13n_envd_system_cpu_busy_ratio":                                   0.5,
		"COUNTER a13n_envd_cgroup_cpu_seconds_total":                              1.5,
		"GAUGE a13n_envd_cgroup_cpu_quota_seconds":                                0.05,
		"GAUGE a13n_envd_cgroup_memory_limit_bytes":                               0,
		"COUNTER a13n_envd_cgroup_memory_events_total event=oom_kill":             12,
		"GAUGE a13n_envd_cgroup_pressure_ratio resource=io level=full window=10s": 0.25,
		"COUNTER a13n_envd_cgroup_disk_written_bytes_total device=8:0":            2,
		"GAUGE a13n_envd_filesystem_up name=hung":                                 0,
		"GAUGE a13n_envd_mount_size_bytes mountpoint=" + odd:                      7,
	})
	assert.NotContains(t, values, "GAUGE a13n_envd_filesystem_size_bytes name=hung")
	assert.NotContains(t, values, "GAUGE a13n_envd_system_memory_size_bytes")
}
