package ledger

import (
	"encoding/binary"
	"errors"
	"io"
	"os"
)

// A key is a salted digest of an operation ID. It is never all zero, which marks a free slot.
type key [12]byte

// A fingerprint is a digest of a request. It only chooses between two refusals, so it can be short.
type fingerprint [4]byte

const (
	slotBytes   = len(key{}) + len(fingerprint{})
	bucketBytes = 64 * slotBytes
	// The first level has firstBuckets, and each further one has growth times as many as the one before.
	firstBuckets = 1024
	growth       = 4
)

// A table is a hash table in a sparse file, which needs no memory and is never rehashed.
// A key has one bucket in each level, and is stored in the first of them that had room.
// So ten million keys take five reads to search.
//
// One goroutine may add while others find, but a key that is being added may be missed.
type table struct{ file *os.File }

// find returns the fingerprint stored with k, or else the offset of the slot that k would take.
func (t table) find(k key) (stored fingerprint, found bool, free int64, err error) {
	hash := binary.LittleEndian.Uint64(k[len(k)-8:])
	var bucket [bucketBytes]byte
	for first, buckets := uint64(0), uint64(firstBuckets); ; first, buckets = first+buckets, buckets*growth {
		offset := int64(first+hash%buckets) * int64(bucketBytes)
		n, err := t.file.ReadAt(bucket[:], offset)
		if err != nil && !errors.Is(err, io.EOF) {
			return stored, false, 0, err
		}
		clear(bucket[n:])
		for at := 0; at < bucketBytes; at += slotBytes {
			switch key(bucket[at:]) {
			case k:
				return fingerprint(bucket[at+len(k):]), true, 0, nil
			case key{}:
				return stored, false, offset + int64(at), nil
			}
		}
	}
}

func (t table) add(k key, request fingerprint) error {
	_, found, free, err := t.find(k)
	if err == nil && !found {
		_, err = t.file.WriteAt(append(k[:], request[:]...), free)
	}
	return err
}
