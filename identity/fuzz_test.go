package identity

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// With sudo a command writes both files, and the daemon reads them for the next Session.
func FuzzAnAccountKeepsTheIDsThatWereAskedFor(f *testing.F) {
	f.Add("root:x:0:0::/root:/bin/sh\nann:x:1000:0:Ann:/home/ann:/bin/bash\r\n", "root:x:0:\nsudo:x:27:bob,ann\nbig:x:4294967296:ann")
	f.Add(":x:1000:1000:::\n", "root:x:0:\n")
	f.Fuzz(func(t *testing.T, passwd, group string) {
		account := Accounts{passwd, group}.ByID(1000, 50)
		if account.Name == "" {
			return
		}
		require.Equal(t, [2]uint32{1000, 50}, [2]uint32{account.UID, account.GID})
		require.Contains(t, account.Groups, uint32(50))
		require.True(t, slices.IsSorted(account.Groups))

		// Neither a later entry nor a group without members changes it, nor does saving the files on Windows.
		windows := strings.NewReplacer("\n", "\r\n").Replace
		again := Accounts{windows(passwd + "\nlate:x:1000:0::/:/bin/sh\n"), windows(group + "\nempty:x:4000:\n")}.ByID(1000, 50)
		require.Equal(t, account, again)
	})
}
