//go:build linux

package containment

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// setting gives the caller the variables in plain, and one more.
func (c *caller) setting(plain []string, variable string) {
	c.env = append(slices.Clone(plain), variable)
}

func TestALongTimeoutKeepsTheUsersDaemonSettings(t *testing.T) {
	t.Parallel()
	c := newCaller(t, true)
	plain := c.env
	for _, start := range [][]string{{"do", "--require", "linux_compatibility", "--yes"}, {"exec", "--local"}, {"do"}} {
		args := slices.Concat(start, []string{"--timeout", "25h", "--", "echo", "ran"})
		c.env = plain
		require.Equal(t, "ran\n", c.output(args...))
		for _, setting := range []string{`A13N_ENVD_CONFIG_JSON={"permissions":{"mode":"read-only"}}`, "A13N_ENVD_PERMISSIONS=read-only"} {
			c.setting(plain, setting)
			c.fails(args, 127, "process.start is denied")
		}
		c.setting(plain, `A13N_ENVD_CONFIG_JSON={"limits":{"max_operation_duration_ms":60000}}`)
		c.fails(args, 125, "more than the 1m0s")
	}
}

func TestTheCLIWidensNoSettingOfTheUsers(t *testing.T) {
	t.Parallel()
	c := newCaller(t, true)
	plain := c.env
	c.setting(plain, `A13N_ENVD_CONFIG_JSON={"full_control":false}`)
	c.fails([]string{"exec", "--local", "--", "true"}, 125, "process.start")
	c.setting(plain, `A13N_ENVD_CONFIG_JSON={"egress":{"mode":"deny"}}`)
	c.fails([]string{"exec", "--local", "--allow-host", "example.test", "--", "true"}, 125, "egress")

	private := c.mkdir("private")
	c.write("private/file", secret)
	c.setting(plain, `A13N_ENVD_CONFIG_JSON={"egress":{"mode":"inherit"},"confinement":{"hidden":["`+private+`"]}}`)
	require.Equal(t, "granted\n", c.output(sh("cat notes; ls private; ! "+fetch(serve(t, "tcp", "127.0.0.1:0", secret)))...))
}
