// Command a13n-envd is the daemon in which a Host runs commands and edits files, over EIP.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/sys/unix"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/carrier/stdio"
	"a13n-sandbox/daemon/config"
	"a13n-sandbox/session/worker"
)

// version is set by the Makefile.
var version = "0.0.0"

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "a13n-envd failed:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	switch {
	case worker.Requested(args):
		return worker.Run()
	case slices.Equal(args, []string{"--version"}):
		// Some launchers accept only the number of their own client.
		_, err := fmt.Println("a13n-envd", cmp.Or(os.Getenv("ENVD_REPORT_VERSION"), version))
		return err
	case slices.Contains(args, "--help") || slices.Contains(args, "-h"):
		_, err := fmt.Print(config.Usage())
		return err
	case len(args) == 0:
		return serve(args)
	}
	switch args[0] {
	case "daemon":
		return serve(args[1:])
	case "connect", "connect-service", "connect-link", "supervise", "restart", "update":
		return fmt.Errorf("this daemon has no %s command", args[0])
	default:
		return serve(args)
	}
}

func serve(args []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGINT, unix.SIGTERM, unix.SIGHUP)
	defer stop()
	// Caught, a closed stdout or stderr is a failed write rather than sudden death.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)

	settings, err := config.Load(args, os.Environ())
	if err != nil {
		return err
	}
	if err := stdio.Check(); err != nil {
		return err
	}
	settings.Daemon.Version = version
	log := newLogger(settings.LogLevel)
	device, err := daemon.New(settings.Daemon, log)
	if err != nil {
		return err
	}
	log.Info("serving on stdio", zap.String("device", device.ID()), zap.String("version", version))
	return stdio.Serve(ctx, device, log)
}

// newLogger writes JSON lines to stderr.
func newLogger(level zapcore.Level) *zap.Logger {
	encoding := zap.NewProductionEncoderConfig()
	encoding.TimeKey, encoding.EncodeTime = "time", zapcore.RFC3339NanoTimeEncoder
	return zap.New(zapcore.NewCore(zapcore.NewJSONEncoder(encoding), zapcore.Lock(os.Stderr), level))
}
