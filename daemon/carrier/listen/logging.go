package listen

import (
	"errors"
	"net"

	"go.uber.org/zap"
)

// LoggingErrors logs the errors of listener's Accept, for a server that retries them silently.
func LoggingErrors(listener net.Listener, log *zap.Logger) net.Listener {
	return loggingListener{listener, log}
}

type loggingListener struct {
	net.Listener
	log *zap.Logger
}

func (l loggingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil && !errors.Is(err, net.ErrClosed) {
		l.log.Warn("cannot accept a connection", zap.Error(err))
	}
	return conn, err
}
