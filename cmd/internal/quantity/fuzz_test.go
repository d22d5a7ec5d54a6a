package quantity

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzQuantities(f *testing.F) {
	f.Add("1.5 GiB")
	f.Add("1h30m")
	f.Add("500m")
	f.Fuzz(func(t *testing.T, text string) {
		var value uint64
		for unit, set := range map[string]func(string) error{"b": Size(&value).Set, "m": Millicores(&value).Set, "ms": Milliseconds(&value).Set, "": Count(&value).Set} {
			if set(text) != nil {
				continue
			}
			first := value
			require.Positive(t, first, "zero would mean no limit")
			require.NoError(t, set(strconv.FormatUint(first, 10)+unit))
			require.Equal(t, first, value)
		}
	})
}
