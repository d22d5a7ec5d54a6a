// Package wincmdtest has text for tests of quoting. On Linux it also puts the stand-ins
// for wsl.exe and wsb.exe on a test's PATH. They are in test/standin, whose sources name their files.
package wincmdtest

import (
	"strings"

	"pgregory.net/rapid"
)

// Text draws what a user might type, with plenty of all that some layer of quoting treats specially.
func Text() *rapid.Generator[string] {
	special := rapid.SampledFrom([]string{
		`"`, `""`, `\`, `\\`, `\"`, `'`, "‘", "’", "“", "”", "`", "$", "$(id)", "%", "%PATH%", "!", "^", "&", "&amp;", "|", "<", ">", "]]>", "<!--",
		";", "(", ")", "*", "~", "#", "--%", "--exec", "-", " ", "\t", "\n", "\r", "\u00a0", "\u2028", "é", "😀",
	})
	part := rapid.OneOf(special, special, rapid.StringN(0, 4, -1).Filter(func(s string) bool { return !strings.ContainsRune(s, 0) }))
	return rapid.Map(rapid.SliceOfN(part, 0, 6), func(parts []string) string { return strings.Join(parts, "") })
}
