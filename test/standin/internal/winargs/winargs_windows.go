package winargs

import (
	"strings"

	"golang.org/x/sys/windows"
)

// Line returns what follows the program's name.
func Line() string {
	line, end := windows.UTF16PtrToString(windows.GetCommandLine()), " "
	if rest, isQuoted := strings.CutPrefix(line, `"`); isQuoted {
		line, end = rest, `"`
	}
	_, line, _ = strings.Cut(line, end)
	return strings.TrimLeft(line, " \t")
}

// Split is CommandLineToArgvW, for a line that has no program's name.
func Split(line string) []string {
	arguments, err := windows.DecomposeCommandLine("program " + line)
	if err != nil {
		panic(err)
	}
	return arguments[1:]
}
