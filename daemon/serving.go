package daemon

import (
	"errors"
	"fmt"
)

// ErrDrainTimeout means that a Host had not read its last answers when the daemon had to exit.
var ErrDrainTimeout = errors.New("draining timed out, as the Host is not reading")

// MarkServing is for the carrier to call once Hosts can reach the Device, or it begins to dial one.
func (d *Device) MarkServing() { d.reportServing(true) }

func (d *Device) reportServing(serving bool) {
	if d.options.Serving != nil {
		d.options.Serving(serving)
	}
}

// Undelivered is the error of a carrier that stops with answers unsent.
func Undelivered(answers int64, cause error) error {
	return fmt.Errorf("stopped with answers undelivered (%d): %w", answers, cause)
}
