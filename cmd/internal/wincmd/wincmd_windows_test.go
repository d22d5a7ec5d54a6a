package wincmd

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/windows"
	"pgregory.net/rapid"

	"a13n-sandbox/cmd/internal/wincmd/wincmdtest"
)

func TestAnyArgumentsSurviveCommandLineToArgvW(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		arguments := rapid.SliceOfN(wincmdtest.Text(), 1, 5).Draw(t, "arguments")
		split, err := windows.DecomposeCommandLine("program " + Join(arguments...))
		require.NoError(t, err)
		require.Equal(t, arguments, split[1:])
	})
}
