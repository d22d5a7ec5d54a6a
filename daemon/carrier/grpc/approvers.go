package grpc

import (
	"errors"
	"fmt"
	"sync"

	"go.uber.org/zap"
	"google.golang.org/grpc"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/carrier/listen"
)

// ServeApprovers serves the approval methods on a Unix socket, beside the Device's carrier. stop returns once every call has ended.
func ServeApprovers(device *daemon.Device, socket string, log *zap.Logger) (stop func(), _ error) {
	listener, err := listen.Unix(socket)
	if err != nil {
		return nil, fmt.Errorf("the approval socket: %w", err)
	}
	connection := device.ShareWithApprovers()
	server := newServer(connection, device.MessageLimits())
	var serving sync.WaitGroup
	serving.Go(func() {
		if err := server.Serve(listen.LoggingErrors(listen.NamingUsers(listener, "approver"), log)); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
			log.Error("the approval socket has failed, so no call can be approved", zap.Error(err))
		}
	})
	return func() {
		connection.Close()
		server.close()
		serving.Wait()
	}, nil
}
