package daemon

import (
	"context"
	"net/http"

	"a13n-sandbox/daemon/metrics"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// MetricsHandler serves Prometheus text to authenticated requests, or is nil without monitoring.
func (c *Connection) MetricsHandler() http.Handler {
	if c.device.sampler == nil {
		return nil
	}
	return http.HandlerFunc(c.serveMetrics)
}

// serveMetrics is a call of device.metrics, to permission rules and the audit log.
func (c *Connection) serveMetrics(w http.ResponseWriter, r *http.Request) {
	method := wire.MethodOf((*eipv1.DeviceMetricsParams)(nil))
	call := c.newCall(Request{Method: method.GetName()})
	call.method, call.params, call.route = method, new(eipv1.DeviceMetricsParams), "GET /metrics"
	call.err = call.authorize()
	var sample *eipv1.MetricsSample
	err := call.err
	if err == nil {
		err = call.awaitApproval(r.Context())
	}
	if err == nil {
		if sample = c.device.sampler.Sample(r.Context()); sample == nil {
			err = wire.Errorf(eipv1.ErrorType_BUSY, "the first sample is still being taken")
		}
	}
	if call.entry != nil {
		call.record(nil, err)
	}
	switch {
	case err == nil:
		metrics.Serve(w, sample)
	case wire.TypeOf(err) == eipv1.ErrorType_DENIED:
		http.Error(w, wire.AsError(err).GetMessage(), http.StatusForbidden)
	default:
		http.Error(w, wire.AsError(err).GetMessage(), http.StatusServiceUnavailable)
	}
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
