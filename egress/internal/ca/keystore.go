package ca

import (
	"crypto/sha1"
	"encoding/binary"
	"strconv"
)

// KeyStore returns certificates in DER form as a Java trust store, in the JKS format, which every Java reads.
// Its password is the customary "changeit", and reading it needs none.
func KeyStore(certificates [][]byte) []byte {
	const magic, version, trustedCertificate = 0xfeedfeed, 2, 2
	size := 0
	for _, der := range certificates {
		size += len(der) + 64
	}
	order := binary.BigEndian
	text := func(store []byte, s string) []byte { return append(order.AppendUint16(store, uint16(len(s))), s...) }
	store := order.AppendUint32(order.AppendUint32(order.AppendUint32(make([]byte, 0, size), magic), version), uint32(len(certificates)))
	for i, der := range certificates {
		store = text(order.AppendUint32(store, trustedCertificate), strconv.Itoa(i))
		store = text(order.AppendUint64(store, 0), "X.509") // a creation time of zero
		store = append(order.AppendUint32(store, uint32(len(der))), der...)
	}
	// The format ends in a checksum of the password in UTF-16, a fixed phrase, and all the above.
	sum := sha1.New()
	sum.Write([]byte("\x00c\x00h\x00a\x00n\x00g\x00e\x00i\x00tMighty Aphrodite"))
	sum.Write(store)
	return sum.Sum(store)
}
