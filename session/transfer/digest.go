package transfer

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"sync"

	"a13n-sandbox/proto/wire"
)

// A digest hashes a transfer's bytes, on a second goroutine where it can. One goroutine calls its methods. A nil digest hashes nothing.
type digest struct {
	hash hash.Hash
	// queue feeds the goroutine that hashes, and is nil until there is one.
	queue   chan Piece
	hashing sync.WaitGroup
}

func newDigest() *digest { return &digest{hash: sha256.New()} }

// add hashes p before it returns. It cannot follow an addLater.
func (d *digest) add(p []byte) {
	if d != nil {
		d.hash.Write(p)
	}
}

// addLater hashes p and releases it, by the time that wire.WindowChunks more
// have been added or wait returns.
func (d *digest) addLater(p Piece) {
	if d == nil {
		p.release()
		return
	}
	if d.queue == nil {
		d.queue = make(chan Piece, wire.WindowChunks-1) // and one is being hashed
		d.hashing.Go(func() {
			for p := range d.queue {
				d.hash.Write(p.Bytes)
				p.release()
			}
		})
	}
	d.queue <- p
}

// wait returns when all bytes are hashed. Call it once, after the last bytes are added.
func (d *digest) wait() {
	if d != nil && d.queue != nil {
		close(d.queue)
		d.hashing.Wait()
	}
}

func (d *digest) sum() string {
	if d == nil {
		return ""
	}
	return hex.EncodeToString(d.hash.Sum(nil))
}
