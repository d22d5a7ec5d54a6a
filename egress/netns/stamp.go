package netns

import (
	"strings"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// SetStamp marks the network namespace with a word, which lasts exactly as long as its rules can. It needs CAP_NET_ADMIN.
// The word is the alias of the loopback interface, which unlike the rules can be read without a capability.
func SetStamp(word string) error {
	conn, err := netlink.Dial(unix.NETLINK_ROUTE, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	return create(conn, unix.RTM_SETLINK, unix.IfInfomsg{Index: LoopbackIndex}, netlink.Attribute{Type: unix.IFLA_IFALIAS, Data: []byte(word)})
}

// Stamp returns the word of [SetStamp], or "" if there is none.
func Stamp() (word string, _ error) {
	err := dump(unix.RTM_GETLINK, func(link unix.IfInfomsg, attributes map[uint16][]byte) {
		if link.Index == LoopbackIndex {
			word = strings.TrimRight(string(attributes[unix.IFLA_IFALIAS]), "\x00")
		}
	})
	return word, err
}
