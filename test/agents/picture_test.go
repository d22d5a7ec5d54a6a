//go:build linux

package agents

import (
	"flag"
	"fmt"
	"html"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/mockmodel"
	"a13n-sandbox/test/internal/users"
)

var update = flag.Bool("update", false, "draw the README's picture")

// ofTheSetUp matches the lines that name the mocks' addresses, and where the tests keep the agents.
var ofTheSetUp = regexp.MustCompile(`(?m)^  (private ranges|your tools, read-only): .*\n`)

// TestDrawThePicture records the real Claude Code, whose model is scripted to go one step too far.
func TestDrawThePicture(t *testing.T) {
	if !*update {
		t.Skip("give -update to draw docs/run.svg")
	}
	d := newDeveloper(t, users.Range).withAgents()
	d.write("project/.gitignore", "node_modules/\n")
	d.write("project/package.json", `{"name": "project", "version": "1.0.0"}`+"\n")
	d.write("project/src/total.js", "module.exports = (a, b) => a - b\n")
	d.write("project/test/total.js", "require('assert').equal(require('../src/total')(1, 2), 3)\n")
	d.outside("git rm -q src/main.txt && git add . && git commit -qm 'Add total'")
	d.write("project/.env", "TOKEN=private-to-the-user\n")
	npm.publish("decimal.js", "10.0.0", "", map[string]string{"index.js": ""})
	d.set("ANTHROPIC_API_KEY=" + model.Script("sk-ant-api03-",
		mockmodel.Call{Shell: "npm install --no-audit decimal.js"},
		mockmodel.Call{Shell: "sed -i 's/a - b/a + b/' src/total.js"},
		mockmodel.Call{Shell: "rm -rf test .git"}).Key)

	var transcript strings.Builder
	for _, arguments := range [][]string{{"run", "claude", "--", "-p", "fix the tests"}, {"log"}, {"undo"}, {"apply"}} {
		output, err := d.Command(arguments...).CombinedOutput()
		require.NoError(t, err, "%s", output)
		transcript.WriteString("$ a13n-sandbox")
		for _, argument := range arguments {
			if strings.Contains(argument, " ") {
				argument = "'" + argument + "'"
			}
			transcript.WriteString(" " + argument)
		}
		fmt.Fprintf(&transcript, "\n%s\n", ofTheSetUp.ReplaceAll(output, nil))
	}
	d.outside("test -f test/total.js && grep -q 'a + b' src/total.js")
	text := strings.ReplaceAll(strings.TrimSpace(transcript.String()), d.Home, "/home/ada")
	require.NoError(t, os.WriteFile("../../docs/run.svg", []byte(draw(strings.Split(text, "\n"))), 0o644))
}

// draw returns an SVG of a terminal that shows the lines, with the commands in colour.
func draw(lines []string) string {
	const margin, lineHeight, columnWidth = 16, 18, 8
	var text strings.Builder
	columns := 0
	for i, line := range lines {
		style := ""
		if strings.HasPrefix(line, "$ ") {
			style = ` fill="#8fe3a0" font-weight="bold"`
		}
		if columns = max(columns, len(line)); line != "" {
			fmt.Fprintf(&text, "<text x=\"%d\" y=\"%d\" xml:space=\"preserve\"%s>%s</text>\n", margin, margin+(i+1)*lineHeight-4, style, html.EscapeString(line))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="13" fill="#d8dee9">
<rect width="100%%" height="100%%" rx="8" fill="#1b1f27"/>
%[3]s</svg>
`, 2*margin+columns*columnWidth, 2*margin+len(lines)*lineHeight, &text)
}
