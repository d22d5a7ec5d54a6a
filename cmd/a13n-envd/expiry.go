package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

// expiryPatience is how long an expired daemon has to close its Sessions, before it exits regardless.
const expiryPatience = 15 * time.Second

// untilExpiry returns a context that ends at expires, or an error if that has passed.
//
// It uses a timerfd, since Go's timers stop during a suspend and ignore a change of the clock.
func untilExpiry(ctx context.Context, expires time.Time, log *zap.Logger) (context.Context, context.CancelFunc, error) {
	if !time.Now().Before(expires) {
		return nil, nil, fmt.Errorf("it expired at %s, as expires_at says", expires.Format(time.RFC3339))
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_REALTIME, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, nil, os.NewSyscallError("timerfd_create", err)
	}
	timer := os.NewFile(uintptr(fd), "expiry")
	at := unix.ItimerSpec{Value: unix.Timespec{Sec: expires.Unix(), Nsec: int64(expires.Nanosecond())}}
	if err := unix.TimerfdSettime(fd, unix.TFD_TIMER_ABSTIME, &at, nil); err != nil {
		return nil, nil, errors.Join(os.NewSyscallError("timerfd_settime", err), timer.Close())
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = timer.Close() })
	go func() {
		if _, err := timer.Read(make([]byte, 8)); !errors.Is(err, os.ErrClosed) {
			time.AfterFunc(expiryPatience, func() { os.Exit(1) })
			cancel()
			log.Warn("stopping, since expires_at has come", zap.Error(err))
		}
	}()
	return ctx, cancel, nil
}
