package config

import (
	"cmp"
	"fmt"
	"strings"
)

// Usage lists every flag and variable, for the end of a command's help.
func Usage() string {
	var b strings.Builder
	b.WriteString("Flags and variables (a flag overrides its variable, and a variable the JSON):\n")
	for _, s := range newDraft().table {
		var names []string
		if s.flag != "" {
			names = append(names, s.flagName()+" "+s.bind.placeholder)
		}
		if s.variable != "" {
			names = append(names, s.variableName()+"="+s.bind.placeholder)
		}
		if names == nil {
			continue
		}
		fmt.Fprintf(&b, "  %s\n        %s", strings.Join(names, ", "), s.help)
		if fallback := s.shownDefault(); fallback != "" {
			fmt.Fprintf(&b, " (default: %s)", fallback)
		}
		b.WriteByte('\n')
	}
	b.WriteString("\nLimits, trusted roots and shell profiles are set in JSON only: see docs/configuration.md.\n")
	return b.String()
}

func (s *setting) shownDefault() string { return cmp.Or(s.fallback, s.bind.show()) }
