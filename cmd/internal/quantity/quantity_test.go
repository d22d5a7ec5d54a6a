package quantity

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestQuantitiesAsPeopleTypeThem(t *testing.T) {
	var got uint64
	for flag, cases := range map[Value]map[string]uint64{
		Size(&got):         {"4096": 4096, "64k": 64 << 10, "512m": 512 << 20, "512 MB": 512 << 20, "512Mi": 512 << 20, "2GiB": 2 << 30, "1.5g": 3 << 29, "2x": 0, "m": 0},
		Millicores(&got):   {"2": 2000, ".5": 500, "250m": 250, "0.0001": 0},
		Count(&got):        {"256": 256, "1k": 0},
		Milliseconds(&got): {"30": 30e3, "30s": 30e3, "1h30m": 5400e3, "5 min": 300e3, "0.5": 500, "1us": 1, "0s": 0, "-1s": 0, "999999999h": 0},
	} {
		for _, never := range []string{"", "0", "-1", "1.2.3", "NaN", "1e3", "99999999999999999999"} {
			cases[never] = 0
		}
		for text, want := range cases {
			got = 0
			assert.Equal(t, want == 0, flag.Set(text) != nil, text)
			assert.Equal(t, want, got, text)
		}
	}
}
