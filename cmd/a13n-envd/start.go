package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/firstgc"
	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/carrier/grpc"
	"a13n-sandbox/daemon/config"
	"a13n-sandbox/daemon/connect"
	"a13n-sandbox/daemon/health"
	"a13n-sandbox/proto/sharedfile"
)

// start runs the daemon until a signal, its carrier or its expiry ends it.
func start(command config.Command, args []string) error {
	settings, err := config.Load(command, args, os.Environ())
	if err != nil {
		return err
	}
	return startWith(command, settings)
}

func startWith(command config.Command, settings *config.Config) (err error) {
	settings.Daemon.Version = version
	firstgc.Delay()
	log := newLogger(settings.LogLevel)
	if settings.AuditLog != "" {
		if settings.Daemon.Audit, err = audit.Open(settings.AuditLog, &settings.Daemon.Sessions, log); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, settings.Daemon.Audit.Close()) }()
	}
	ctx, stop := handleSignals(settings)
	defer stop()
	if !settings.Expires.IsZero() {
		if ctx, stop, err = untilExpiry(ctx, settings.Expires, log); err != nil {
			return err
		}
		defer stop()
	}
	if settings.HealthBind != "" {
		var serving atomic.Bool
		settings.Daemon.Serving = serving.Store
		checks, err := health.Start(settings.HealthBind, serving.Load, log)
		if err != nil {
			return err
		}
		defer checks.Close()
	}
	if socket := settings.ApprovalSocket; socket != "" {
		settings.Daemon.Approvals.Serve = func(device *daemon.Device) (func(), error) { return grpc.ServeApprovers(device, socket, log) }
	}
	if command == config.Connect {
		return connect.Run(ctx, settings.Pairing, settings.Daemon, os.Stderr, log)
	}
	return serve(ctx, settings, log)
}

// serve hands a Device to a carrier, which closes it.
func serve(ctx context.Context, settings *config.Config, log *zap.Logger) error {
	carrier, err := settings.Carrier()
	if err != nil {
		return err
	}
	device, err := daemon.New(settings.Daemon, log)
	if err != nil {
		return err
	}
	log.Info("serving on "+settings.Transport, zap.String("device", device.ID()), zap.String("version", version))
	if path := cmp.Or(settings.HTTP.CredentialFile, settings.GRPC.CredentialFile); path != "" {
		log.Info("Hosts must present the token in this file", zap.String("path", path))
	}
	return carrier.Serve(ctx, device, log)
}

// handleSignals is the one place that gives signals a meaning. Its context ends when the daemon is to stop.
func handleSignals(settings *config.Config) (context.Context, context.CancelFunc) {
	// With SIGPIPE caught, a write to a closed stdout or stderr fails instead of killing the process.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	trail := settings.Daemon.Audit
	if trail == nil && !signal.Ignored(unix.SIGHUP) { // nohup ignores it
		return signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, unix.SIGHUP)
	go func() {
		for range hangups { // never stops, so that a SIGHUP during shutdown cannot kill the process
			if trail != nil {
				trail.Reopen()
			}
		}
	}()
	return signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM)
}

// newLogger writes JSON lines to stderr.
func newLogger(level zapcore.Level) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.TimeKey, encoding.EncodeTime = "time", zapcore.RFC3339NanoTimeEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(zapcore.AddSync(sharedfile.Of(os.Stderr))), level))
}
