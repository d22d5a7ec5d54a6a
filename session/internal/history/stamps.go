package history

import (
	"crypto/sha256"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const proofsName = "proofs"

// A stamp is a file's inode and change time. It changes whenever the file does, except by a write through a mapping.
// The zero value matches no file.
type stamp struct {
	inode   uint64
	changed int64
}

func stampOf(status *unix.Statx_t) stamp {
	return stamp{status.Ino, time.Unix(status.Ctime.Sec, int64(status.Ctime.Nsec)).UnixNano()}
}

// isSettled reports whether any change after now gives another stamp. File systems count time in ticks, and some in seconds.
func (s stamp) isSettled(now time.Time) bool {
	tick := 20 * time.Millisecond
	if s.changed%int64(time.Second) == 0 {
		tick = 2 * time.Second
	}
	return now.Sub(time.Unix(0, s.changed)) > tick
}

// A proof is a hash of a stamp and of the entry that the file had at that stamp.
// Proofs are kept in a file, so that the scan after a restart reads only what has changed. Losing them costs only time.
type proof [16]byte

func proofOf(s stamp, e *entry) proof {
	var buffer [128]byte
	c := &codec{bytes: buffer[:0]}
	number(c, &s.inode)
	number(c, &s.changed)
	c.entry(&e)
	sum := sha256.Sum256(c.bytes)
	return proof(sum[:])
}

func loadProofs(store *os.Root) map[proof]bool {
	file, err := openRegular(store, proofsName, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(file)
	proofs := make(map[proof]bool, len(text)/len(proof{}))
	for ; len(text) >= len(proof{}); text = text[len(proof{}):] {
		proofs[proof(text)] = true
	}
	return proofs
}

// saveProofs writes to the proofs file. how is os.O_APPEND or os.O_TRUNC.
func saveProofs(store *os.Root, proofs []byte, how int) {
	if file, err := openRegular(store, proofsName, os.O_WRONLY|os.O_CREATE|how); err == nil {
		_, _ = file.Write(proofs)
		_ = file.Close()
	}
}
