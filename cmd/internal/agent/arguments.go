package agent

import "slices"

// arguments returns the user's with the profile's flags among them. A flag that the user has given is not repeated.
func (p *Profile) arguments(users []string) []string {
	words := users
	if end := slices.Index(users, "--"); end >= 0 {
		words = users[:end]
	}
	flags, at, subcommand := p.Flags, 0, ""
	for i, word := range words {
		// A subcommand may follow flags, and may have subcommands of its own, such as "exec resume".
		if own, found := p.Subcommands[subcommand+word]; found {
			flags, at, subcommand = own, i+1, subcommand+word+" "
		}
	}
	added := slices.DeleteFunc(slices.Clone(flags), func(flag string) bool { return isSwitch(flags, flag) && slices.Contains(words, flag) })
	return slices.Concat(users[:at], added, users[at:])
}

// isSwitch reports whether flag is one that no value follows in flags.
func isSwitch(flags []string, flag string) bool {
	next := slices.Index(flags, flag) + 1
	return isFlag(flag) && (next == len(flags) || isFlag(flags[next]))
}

func isFlag(word string) bool { return len(word) > 1 && word[0] == '-' }
