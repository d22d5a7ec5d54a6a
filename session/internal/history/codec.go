package history

import (
	"encoding/binary"

	"golang.org/x/sys/unix"
)

// A codec either encodes values into bytes or decodes them from it, so that one function states a layout for both directions.
// Its input is not trusted. After a failure it reads nothing more.
type codec struct {
	bytes             []byte
	isReading, failed bool
}

func (c *codec) take(count uint64) []byte {
	if count > uint64(len(c.bytes)) {
		c.bytes, c.failed = nil, true
		return nil
	}
	taken := c.bytes[:count]
	c.bytes = c.bytes[count:]
	return taken
}

func number[T ~int | ~int32 | ~int64 | ~uint32 | ~uint64](c *codec, n *T) {
	if !c.isReading {
		c.bytes = binary.AppendUvarint(c.bytes, uint64(*n))
	} else if value, size := binary.Uvarint(c.bytes); size > 0 {
		*n, c.bytes = T(value), c.bytes[size:]
	} else {
		c.bytes, c.failed = nil, true
	}
}

func list[T any](c *codec, items *[]T, item func(*T)) {
	count := uint64(len(*items))
	number(c, &count)
	for i := uint64(0); i < count && !c.failed; i++ {
		if c.isReading {
			*items = append(*items, *new(T))
		}
		item(&(*items)[i])
	}
}

func (c *codec) flag(is *bool) {
	var bit int
	if *is {
		bit = 1
	}
	if number(c, &bit); c.isReading {
		*is = bit != 0
	}
}

func (c *codec) text(s *string) {
	length := uint64(len(*s))
	if number(c, &length); c.isReading {
		*s = string(c.take(length))
	} else {
		c.bytes = append(c.bytes, *s...)
	}
}

func (c *codec) digest(sum *digest) {
	if c.isReading {
		copy(sum[:], c.take(uint64(len(sum))))
	} else {
		c.bytes = append(c.bytes, sum[:]...)
	}
}

func (c *codec) entry(slot **entry) {
	exists := *slot != nil
	if c.flag(&exists); !exists {
		return
	} else if c.isReading {
		*slot = new(entry)
	}
	e := *slot
	number(c, &e.mode)
	number(c, &e.uid)
	number(c, &e.gid)
	number(c, &e.modified.Sec)
	number(c, &e.modified.Nsec)
	c.text(&e.attributes)
	switch e.kind() {
	case unix.S_IFREG:
		number(c, &e.size)
		c.digest(&e.sum)
	case unix.S_IFLNK:
		c.text(&e.target)
	case unix.S_IFCHR, unix.S_IFBLK:
		number(c, &e.device)
	}
}

func (c *codec) change(ch *change) {
	c.text(&ch.path)
	c.entry(&ch.before)
	c.entry(&ch.after)
	if c.isReading && !isCleanPath(ch.path) {
		c.bytes, c.failed = nil, true
	}
}
