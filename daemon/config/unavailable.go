package config

import "fmt"

// refuseUnavailable stops a daemon that would offer less than it was asked for.
func (d *draft) refuseUnavailable() error {
	for _, feature := range []struct {
		asked          bool
		field          any
		name, fallback string
	}{
		{d.fullDiskRead, &d.fullDiskRead, "a sandbox that reads the whole disk", "false"},
		{d.computerUse, &d.computerUse, "computer use", "false"},
	} {
		if feature.asked {
			return fmt.Errorf("%s: this daemon does not offer %s; set %s to run without it",
				d.table.of(feature.field).origin, feature.name, feature.fallback)
		}
	}
	return nil
}
