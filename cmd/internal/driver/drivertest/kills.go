package drivertest

import (
	"fmt"

	"github.com/stretchr/testify/require"
)

func kills(u user) {
	u.killsChanges = true
	// Those of the sandbox and its twin.
	type states [2]string
	none, one := states{absent, absent}, states{worked, absent}
	for _, c := range []struct {
		change        string
		before, after states
	}{
		{"create", none, states{"new new []", absent}},
		{"checkpoint", one, states{"later later [saved new]", absent}},
		{"rollback", one, states{"saved saved [saved]", absent}},
		{"reversal", states{"saved saved [saved]", absent}, one},
		{"reset", one, states{"new new [saved]", absent}},
		{"fork", one, states{worked, "later later [fork]"}},
		{"restart", one, one},
		{"delete", one, none},
		{"once", none, none},
	} {
		// The last round has no step left to be killed at.
		for round, wasKilled := 1, true; wasKilled; round++ {
			wasKilled = false
			u.run(fmt.Sprint(c.change, "-", round), func(u user) {
				if c.before != none {
					u.createWorked()
				}
				if c.change == "reversal" {
					require.NoError(u.t, u.find(u.name).Rollback(u.t.Context(), "saved"))
				}
				order := u.order(c.change)
				order.KillAtCount = round
				step, err := spawn(order)
				require.NoError(u.t, err)
				wasKilled = step != ""

				now := states{u.state(u.name), u.state(u.twin)}
				if !wasKilled {
					require.Greater(u.t, round, 1, "the change has no step")
					require.Equal(u.t, c.after, now)
					return
				}
				u.t.Logf("killed after %q: %q", step, now)
				require.Contains(u.t, []states{c.before, c.after}, now)
				if c.change == "checkpoint" && now == c.after {
					require.NoError(u.t, u.find(u.name).Rollback(u.t.Context(), "new"))
					require.Equal(u.t, c.after[0], u.state(u.name), "a checkpoint that is listed is whole")
				}
			})
		}
	}
}
