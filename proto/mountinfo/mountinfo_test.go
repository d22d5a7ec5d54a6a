package mountinfo

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAnyPathComesBack(f *testing.F) {
	for _, name := range []string{"", "my disk", "a - cgroup2 b c", "my\u00a0disk\r", "\"a b\"", "\xff \t\n", `\040`, `a\x2db.slice`} {
		f.Add(name)
	}
	kernel := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`)
	f.Fuzz(func(t *testing.T, name string) {
		// The second mount has optional fields, and an empty source.
		table := fmt.Sprintf("1 0 8:1 /%[1]s / rw - ext4 %[1]s rw\n2 1 0:2 / /%[1]s ro shared:1 master:2 - cgroup  rw,pids\n", kernel.Replace(name))
		require.Equal(t, []Mount{
			{Root: "/" + name, Point: "/", Kind: "ext4", Options: []string{"rw"}},
			{Root: "/", Point: "/" + name, Kind: "cgroup", Options: []string{"rw", "pids"}},
		}, slices.Collect(Parse(table)))
		require.LessOrEqual(t, len(slices.Collect(Parse(name))), 1+strings.Count(name, "\n"))
	})
}
