package grpcwire

import (
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
)

// PoolChunks gives gRPC buffers of the sizes that a stream's chunks have. Its own pool has none between 32 KiB and 1 MiB, and
// clears a whole buffer for each message. It holds for the whole program, which must call it from an init function.
func PoolChunks() {
	if pool, err := mem.NewBinaryTieredBufferPool(8, 12, 14, 15, 16, 17, 18, 19, 20); err == nil {
		experimental.SetDefaultBufferPool(pool)
	}
}
