package quantity

import (
	"fmt"
	"strings"
)

type orNone struct {
	*quantity
	none *bool
}

// OrNone lets a flag that [Size] or [Count] made take the word none too, which sets none and zeroes the amount.
func OrNone(amount Value, none *bool) Value { return orNone{amount.(*quantity), none} }

func (o orNone) Set(text string) error {
	if *o.none = strings.EqualFold(strings.TrimSpace(text), "none"); *o.none {
		*o.to = 0
		return nil
	}
	if err := o.quantity.Set(text); err != nil {
		return fmt.Errorf("%w, or none", err)
	}
	return nil
}
