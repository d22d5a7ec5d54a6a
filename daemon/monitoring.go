package daemon

import (
	"context"
	"net/http"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// MetricsHandler serves Prometheus text, or is nil without monitoring.
func (d *Device) MetricsHandler() http.Handler {
	if d.sampler == nil {
		return nil
	}
	return d.sampler
}

// measure serves device.metrics.
func (d *Device) measure(ctx context.Context, params *eipv1.DeviceMetricsParams) (*eipv1.DeviceMetricsResult, error) {
	if err := d.checkIdentity(params.GetExpectedDeviceId(), params.GetExpectedGeneration()); err != nil {
		return nil, err
	}
	return &eipv1.DeviceMetricsResult{
		DeviceId:         d.id,
		Generation:       d.generation,
		SampleIntervalMs: uint64(d.sampler.Interval().Milliseconds()),
		Sample:           d.sampler.Sample(ctx),
	}, nil
}

func (d *Device) usage() *eipv1.DaemonMetrics {
	usage := d.supervisor.Usage()
	usage.Connections = uint64(d.connections.Load())
	return usage
}
