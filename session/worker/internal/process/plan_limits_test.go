package process

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestARequestEndsAtItsLimits(t *testing.T) {
	// withVariables spreads size bytes, with those of the names, over count variables.
	withVariables := func(count, size int) *eipv1.CommandRequest {
		request, set := programRequest("ls"), map[string]string{}
		for i := range count {
			set[fmt.Sprintf("V%04d", i)] = strings.Repeat("x", (size+i)/count-len("V0000"))
		}
		request.Environment = &eipv1.CommandEnvironment{Set: set}
		return request
	}
	for limit, request := range map[string]func(excess int) *eipv1.CommandRequest{
		"1048576 bytes in all": func(excess int) *eipv1.CommandRequest {
			return programRequest("ls", append(slices.Repeat([]string{strings.Repeat("x", maxArgumentBytes/16)}, 16), strings.Repeat("x", excess))...)
		},
		"1024 variables":       func(excess int) *eipv1.CommandRequest { return withVariables(maxVariables+excess, 10_000) },
		"2097152 bytes in all": func(excess int) *eipv1.CommandRequest { return withVariables(32, maxVariableBytes+excess) },
	} {
		_, err := newPlanner().plan(request(0))
		require.NoError(t, err, limit)
		_, err = newPlanner().plan(request(1))
		require.ErrorContains(t, err, limit)
	}
}
