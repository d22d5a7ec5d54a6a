//go:build !windows

package winargs

import (
	"os"
	"strings"
)

// Line returns what follows the program's name, which here comes as one argument.
func Line() string { return strings.Join(os.Args[1:], " ") }

// Split follows the rules that Microsoft gives for CommandLineToArgvW.
func Split(line string) (arguments []string) {
	for line = strings.TrimLeft(line, " \t"); line != ""; line = strings.TrimLeft(line, " \t") {
		var argument strings.Builder
		for isQuoted := false; line != "" && (isQuoted || line[0] != ' ' && line[0] != '\t'); {
			rest := strings.TrimLeft(line, `\`)
			backslashes := len(line) - len(rest)
			if !strings.HasPrefix(rest, `"`) {
				literal := max(backslashes, 1)
				argument.WriteString(line[:literal])
				line = line[literal:]
				continue
			}
			argument.WriteString(line[:backslashes/2])
			if line = rest[1:]; backslashes%2 == 1 {
				argument.WriteByte('"')
			} else if isQuoted = !isQuoted; !isQuoted && strings.HasPrefix(line, `"`) {
				argument.WriteByte('"')
				line = line[1:]
			}
		}
		arguments = append(arguments, argument.String())
	}
	return arguments
}
