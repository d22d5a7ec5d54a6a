package listen

import (
	"errors"
	"net"

	"go.uber.org/zap"
)

// LoggingErrors logs the errors of listener's Accept, for a server that retries them silently.
func Complaining(listener net.Listener, log *zap.Logger) net.Listener {
	return complaining{listener, log}
}

type complaining struct {
	net.Listener
	log *zap.Logger
}

func (l complaining) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil && !errors.Is(err, net.ErrClosed) {
		l.log.Warn("cannot accept a connection", zap.Error(err))
	}
	return conn, err
}
