package cli

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"
)

func TestAnAnswerForOnePortIsRefused(t *testing.T) {
	err := (&approveFlags{always: true}).attend(new(cobra.Command), []string{"example.test:443"}, desk{})
	require.ErrorContains(t, err, "covers every port")
}
