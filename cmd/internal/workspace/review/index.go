package review

import (
	"encoding/binary"
	"fmt"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sort"

	"github.com/edsrzf/mmap-go"
)

// An index lists a whole copy of a project. It is mapped and searched in place, so that a lookup reads only a few pages.
//
//	header   indexMagic, the number of records, the file's length
//	records  of recordBytes each, in the order of their paths
//	texts    each record's path, and then its link's target
//
// Numbers are little-endian. A nil index is empty.
type index struct {
	id    string
	data  mmap.MMap
	count int
}

const (
	indexSuffix = ".index"
	indexMagic  = "a13nidx1"
	headerBytes = 24
)

// Where a record has its fields.
const (
	atText       = 0
	atPathLength = 8
	atLinkLength = 12
	atKind       = 16
	atMode       = 20
	atSize       = 24
	atModified   = 32
	atOffset     = 40
	atSum        = 48
	recordBytes  = 80
)

var little = binary.LittleEndian

func indexPath(directory, id string) string { return filepath.Join(directory, id+indexSuffix) }

// writeIndex takes entries that lie in the pack of the same ID.
func writeIndex(directory, id string, entries map[string]stored) error {
	data := make([]byte, headerBytes+recordBytes*len(entries), headerBytes+2*recordBytes*len(entries))
	for i, path := range slices.Sorted(maps.Keys(entries)) {
		s, record := entries[path], data[headerBytes+recordBytes*i:]
		little.PutUint64(record[atText:], uint64(len(data)))
		little.PutUint32(record[atPathLength:], uint32(len(path)))
		little.PutUint32(record[atLinkLength:], uint32(len(s.Entry.Target)))
		little.PutUint32(record[atKind:], uint32(s.Entry.Kind))
		little.PutUint32(record[atMode:], s.Entry.Mode)
		little.PutUint64(record[atSize:], uint64(s.Entry.Size))
		little.PutUint64(record[atModified:], uint64(s.Modified))
		little.PutUint64(record[atOffset:], uint64(s.Offset))
		copy(record[atSum:], s.Entry.Sum[:])
		data = append(append(data, path...), s.Entry.Target...)
	}
	copy(data, indexMagic)
	little.PutUint64(data[8:], uint64(len(entries)))
	little.PutUint64(data[16:], uint64(len(data)))
	return os.WriteFile(indexPath(directory, id), data, 0o600)
}

// openIndex returns nil for an empty ID.
func openIndex(directory, id string) (*index, error) {
	if id == "" {
		return nil, nil
	}
	file, err := os.Open(indexPath(directory, id))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	damaged := fmt.Errorf("%q is damaged", file.Name())
	if info.Size() < headerBytes {
		return nil, damaged
	}
	data, err := mmap.MapRegion(file, int(info.Size()), mmap.RDONLY, 0, 0)
	if err != nil {
		return nil, fmt.Errorf("map %q: %w", file.Name(), err)
	}
	count := little.Uint64(data[8:])
	if string(data[:8]) != indexMagic || little.Uint64(data[16:]) != uint64(len(data)) || count > uint64(len(data)-headerBytes)/recordBytes {
		_ = data.Unmap() // it was mapped a moment ago
		return nil, damaged
	}
	return &index{id, data, int(count)}, nil
}

func (x *index) close() {
	if x != nil {
		_ = x.data.Unmap() // fails only for what is not mapped
	}
}

func (x *index) record(i int) []byte { return x.data[headerBytes+recordBytes*i:][:recordBytes] }

// texts are empty for a record that points outside the file.
func (x *index) texts(i int) (path, target []byte) {
	record, length := x.record(i), uint64(len(x.data))
	start := little.Uint64(record[atText:])
	middle := start + uint64(little.Uint32(record[atPathLength:]))
	end := middle + uint64(little.Uint32(record[atLinkLength:]))
	if start > length || end > length {
		return nil, nil
	}
	return x.data[start:middle], x.data[middle:end]
}

// search returns the first record whose path is not before path.
func (x *index) search(path string) int {
	return sort.Search(x.count, func(i int) bool {
		at, _ := x.texts(i)
		return string(at) >= path
	})
}

func (x *index) find(path string) stored {
	if x == nil {
		return stored{}
	}
	i := x.search(path)
	if i == x.count {
		return stored{}
	}
	at, target := x.texts(i)
	if string(at) != path {
		return stored{}
	}
	record := x.record(i)
	return stored{
		Entry: entry{
			Kind: kind(little.Uint32(record[atKind:])), Mode: little.Uint32(record[atMode:]),
			Size: int64(little.Uint64(record[atSize:])), Sum: digest(record[atSum:]), Target: string(target),
		},
		Modified: int64(little.Uint64(record[atModified:])), Pack: x.id + packSuffix, Offset: int64(little.Uint64(record[atOffset:])),
	}
}

// paths yields those that start with prefix.
func (x *index) paths(prefix string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if x == nil {
			return
		}
		for i := x.search(prefix); i < x.count; i++ {
			if path, _ := x.texts(i); len(path) < len(prefix) || string(path[:len(prefix)]) != prefix || !yield(string(path)) {
				return
			}
		}
	}
}
