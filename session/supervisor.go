// Package session is a Session's life as the daemon sees it: its worker
// process, its ledger, its transfers and its share of the Device's limits.
package session

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"

	"go.uber.org/zap"

	"a13n-sandbox/egress"
	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/history"
	"a13n-sandbox/session/internal/ledger"
	"a13n-sandbox/session/internal/lift"
	"a13n-sandbox/session/internal/proctree"
	"a13n-sandbox/session/internal/quota"
	"a13n-sandbox/session/internal/reaper"
)

// bulkyAnswerBytes caps the large answers that a Device keeps for retries.
const bulkyAnswerBytes = 64 << 20

// The requests in flight that are larger than smallRequestBytes may together hold largeRequests times the largest that is allowed.
const (
	smallRequestBytes = 4 << 10
	largeRequests     = 64
)

// maxUnwrittenIDs caps the IDs of past operations that a Device keeps in memory while its disk is full.
const maxUnwrittenIDs = 1 << 21

// A Supervisor starts a Device's Sessions and holds what they share. It reaps all of the process's children, so a process can have only one.
type Supervisor struct {
	boundaries
	log      *zap.Logger
	workers  *starter
	gateways *gateways // nil unless Sessions can be controlled
	ledgers  *ledger.Store
	history  *history.History // nil unless the Device keeps a history
	// windingDown is a semaphore for the Sessions that are waiting for their worker to shut down.
	windingDown chan struct{}

	sessions, operations, browsers      *quota.Pool
	transfers, transferRecords, streams *quota.Pool
	stagedBytes, stagedObjects          *quota.Pool
	requestBytes                        *quota.Pool
}

// maxWindingDown Sessions close at once. A thousand together would each run out of closePatience.
const maxWindingDown = 64

// maxBrowsers bounds the workers that serve directory.list.
const maxBrowsers = 16

// NewSupervisor checks that Sessions could run as options say, and prepares this process to start them.
func NewSupervisor(deviceID string, generation uint64, options Options, log *zap.Logger) (*Supervisor, error) {
	if err := options.Execution.check(); err != nil {
		return nil, err
	}
	if err := errors.Join(options.resolveSources(), options.checkFacilities()); err != nil {
		return nil, err
	}
	cgroups, err := options.findCgroups(log)
	if err != nil {
		return nil, err
	}
	if err := options.tryLimits(cgroups); err != nil {
		return nil, err
	}
	if err := options.prepareHistory(); err != nil {
		return nil, err
	}
	jailer, err := newJailer(&options)
	if err != nil {
		return nil, err
	}
	var shared *gateways
	if options.Egress.Mode == eipv1.EgressMode_CONTROLLED {
		shared = &gateways{log: log}
		if shared.service, err = egress.NewService(options.Egress.Gateway, os.Environ()); err == nil {
			shared.account, err = confine.GatewayAccount()
		}
		if err == nil {
			shared.program, err = newUnreadableProgram()
		}
		if err != nil {
			return nil, fmt.Errorf("cannot set up egress: %w", err)
		}
	}
	children, err := reaper.Start()
	if err = errors.Join(err, proctree.Check(), identity.ForbidInspection(), hideInheritedDescriptors()); err != nil {
		return nil, err
	}
	if os.Getpid() == 1 {
		children.ReapUnrelated()
	}
	limits := &options.Limits
	limits.PreviewBytes = min(limits.PreviewBytes, largestPreview(limits.ResponseBytes))
	lifter := lift.New(log, options.OverlayRoot)
	steps := &stepper{history: options.newHistory(children, lifter, log), log: log}
	steps.offerHook(options.History)
	if shared != nil {
		shared.reaper, shared.steps = children, steps
	}
	return &Supervisor{
		boundaries: boundaries{&options},
		log:        log,
		workers: &starter{
			deviceID: deviceID, generation: generation, options: &options, log: log,
			reaper: children, sweeper: &sweeper{reaper: children}, lender: newLender(*limits), jailer: jailer, lifter: lifter, cgroups: cgroups,
		},
		gateways:    shared,
		history:     steps.history,
		windingDown: make(chan struct{}, maxWindingDown),
		ledgers: ledger.NewStore(ledger.Limits{
			SessionRecords: limits.OperationRecords.Session,
			DeviceRecords:  limits.OperationRecords.Device,
			TTL:            limits.OperationRecordTTL,
			BulkyBytes:     bulkyAnswerBytes,
			UnwrittenKeys:  maxUnwrittenIDs,
		}, func() (*os.File, error) { return openSpool(options.SpoolDirectory) }),
		sessions:        quota.New(limits.Sessions),
		operations:      quota.New(limits.Operations.Device),
		requestBytes:    quota.New(min(limits.RequestBytes, math.MaxUint64/largeRequests) * largeRequests),
		browsers:        quota.New(maxBrowsers),
		transfers:       quota.New(limits.Transfers.Device),
		streams:         quota.New(limits.Streams.Device),
		transferRecords: quota.New(limits.TransferRecords.Device),
		stagedBytes:     quota.New(limits.StagedBytes.Device),
		stagedObjects:   quota.New(limits.StagedObjects.Device),
	}, nil
}

// largestPreview returns the preview size at which four previews, the most that one error can have, fit a response in base64.
func largestPreview(responseBytes uint64) uint64 {
	const overhead = 4 << 10
	return max(1, (responseBytes-min(responseBytes, overhead))/4/4*3)
}

// Limits returns the limits as Hosts are told them.
func (v *Supervisor) Limits() *eipv1.Limits {
	limits := v.options.Limits
	return &eipv1.Limits{
		MaxRequestBytes:            limits.RequestBytes,
		MaxResponseBytes:           limits.ResponseBytes,
		MaxConcurrentOperations:    limits.Operations.Session,
		MaxProcesses:               limits.Processes.Session,
		MaxOperationDurationMs:     uint64(limits.OperationDuration.Milliseconds()),
		MaxOutputPreviewBytes:      limits.PreviewBytes,
		MaxOutputBytesPerStream:    limits.StreamBytes,
		MaxTransferFrameBytes:      limits.FrameBytes,
		MaxConcurrentFileTransfers: limits.Transfers.Session,
		MaxFileTransferBytes:       limits.StagedBytes.Session,
		MaxFileBytes:               limits.FileBytes,
	}
}

// Usage counts the open Sessions and transfers. Only workers know the exact use of the other quotas.
func (v *Supervisor) Usage() *eipv1.DaemonMetrics {
	return &eipv1.DaemonMetrics{Sessions: v.sessions.Used(), Transfers: new(v.transfers.Used())}
}

// ListDirectories serves directory.list from a worker of its own, since root opens no path that a request names.
func (v *Supervisor) ListDirectories(ctx context.Context, b Boundary, params *eipv1.DirectoryListParams) (*eipv1.DirectoryListResult, error) {
	if !v.browsers.Take(1) {
		return nil, wire.Errorf(eipv1.ErrorType_BUSY, "%d directory listings are running already", maxBrowsers)
	}
	defer v.browsers.Give(1)
	b.Network = v.options.Egress.withoutPolicy()
	ctx, cancel := context.WithTimeout(ctx, workerPatience)
	defer cancel()
	w, err := v.workers.startWorker(ctx, workerSpec{workingDirectory: "/", boundary: b, commandForgotten: func(string) {}})
	if err != nil {
		return nil, err
	}
	result := new(eipv1.DirectoryListResult)
	err = w.call(ctx, params, result)
	return result, errors.Join(err, w.stop())
}
