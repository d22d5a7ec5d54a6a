package listen

import (
	"errors"
	"net"

	"go.uber.org/zap"
)

// Complaining logs why listener cannot accept, for a server that retries in silence.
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
