package workspace

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"os"

	"a13n-sandbox/cmd/internal/hostpath"
)

// maxIndexBytes bounds the file, and also the names in it, which version 4 compresses.
const maxIndexBytes = 512 << 20

// trackedFiles returns the mode of each name in the index of a repository. An index that cannot be read tracks nothing.
// The format is in gitformat-index(5). go-git reads neither a split index nor one of SHA-256.
func trackedFiles(r repository) map[string]uint32 {
	hashBytes := 20
	if readConfig(hostpath.Join(r.common, "config")).get("extensions.objectformat") == "sha256" {
		hashBytes = 32
	}
	entries, link := readIndex(hostpath.Join(r.own, "index"), hashBytes)
	if len(link) >= hashBytes {
		shared, _ := readIndex(hostpath.Join(r.own, "sharedindex."+hex.EncodeToString(link[:hashBytes])), hashBytes)
		blankDeleted(shared, link[hashBytes:])
		entries = append(entries, shared...)
	}
	tracked := make(map[string]uint32, len(entries))
	for _, e := range entries {
		tracked[e.name] = e.mode
	}
	return tracked
}

// A cursor reads binary data. Past the end it yields zeros, and sets short.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n uint64) []byte {
	if n > uint64(len(c.rest)) {
		c.rest, c.short = nil, true
		return make([]byte, 8)
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) uint32() uint32 { return binary.BigEndian.Uint32(c.take(4)) }

// offset reads Git's integer of variable length.
func (c *cursor) offset() (n uint64) {
	for {
		b := c.take(1)[0]
		if n |= uint64(b & 0x7f); b&0x80 == 0 {
			return n
		}
		n = (n + 1) << 7
	}
}

type indexEntry struct {
	name string
	mode uint32
}

// readIndex returns the entries in order, and the extension that links a split index to its shared part.
func readIndex(path string, hashBytes int) (entries []indexEntry, link []byte) {
	content, _ := readStart(os.OpenFile, path, maxIndexBytes)
	return parseIndex(content, hashBytes)
}

func parseIndex(content []byte, hashBytes int) (entries []indexEntry, link []byte) {
	const bytesBeforeMode, bytesAfterMode, extendedFlag = 24, 12, 0x4000
	c := &cursor{rest: content}
	signature, version, count := string(c.take(4)), c.uint32(), c.uint32()
	if signature != "DIRC" || version < 2 || version > 4 {
		return nil, nil
	}
	var name string
	var total int
	for range count {
		start := len(c.rest)
		c.take(bytesBeforeMode)
		mode := c.uint32()
		c.take(uint64(bytesAfterMode + hashBytes))
		if binary.BigEndian.Uint16(c.take(2))&extendedFlag != 0 {
			c.take(2)
		}
		// Version 4 stores how much to drop from the end of the name before.
		dropped := uint64(len(name))
		if version == 4 {
			dropped = min(dropped, c.offset())
		}
		length := bytes.IndexByte(c.rest, 0)
		if total += len(name); length < 0 || total > maxIndexBytes {
			return nil, nil
		}
		name = name[:uint64(len(name))-dropped] + string(c.take(uint64(length)))
		entries = append(entries, indexEntry{name, mode})
		if version == 4 {
			c.take(1)
		} else {
			c.take(uint64(8 - (start-len(c.rest))%8))
		}
	}
	for len(c.rest) > hashBytes {
		if kind, data := string(c.take(4)), c.take(uint64(c.uint32())); kind == "link" {
			link = data
		}
	}
	if c.short {
		return nil, nil
	}
	return entries, link
}

// blankDeleted empties the entries whose bits are set in an EWAH bitmap.
func blankDeleted(entries []indexEntry, bitmap []byte) {
	c := &cursor{rest: bitmap}
	c.uint32() // the number of bits
	words := &cursor{rest: c.take(8 * uint64(c.uint32()))}
	apply := func(word uint64) {
		count := min(64, len(entries))
		for bit := range count {
			if word>>bit&1 != 0 {
				entries[bit] = indexEntry{}
			}
		}
		entries = entries[count:]
	}
	for len(words.rest) > 0 {
		// A marker has a bit, how many words repeat that bit, and how many words follow as they are.
		marker := binary.BigEndian.Uint64(words.take(8))
		for run := uint32(marker >> 1); run > 0 && len(entries) > 0; run-- {
			apply(-(marker & 1))
		}
		for literal := marker >> 33; literal > 0 && !words.short; literal-- {
			apply(binary.BigEndian.Uint64(words.take(8)))
		}
	}
}
