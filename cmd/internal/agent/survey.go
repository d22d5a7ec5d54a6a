package agent

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/proto/client"
)

// maxSurveyBytes bounds the answer of surveyScript.
const maxSurveyBytes = 64 << 10

// surveyScript prints the fields of a survey, a line each. Its arguments are the program, and folders to search after the PATH.
// It asks for Node's version only if that matters, since Node is slow to start.
const surveyScript = `
program=$1; shift
found=$(for folder; do PATH=$PATH:$folder; done; command -v "$program")
script= version=
if [ -n "$found" ]; then
  case $(head -c 64 "$found" 2>/dev/null | tr -d '\000') in '#!'*'env node'* | '#!'*'env -S node'*) script=yes ;; esac
fi
if [ -z "$found" ] || [ -n "$script" ]; then version=$(cd / && node --version 2>/dev/null); fi
printf '%s\n' "$HOME" "$(uname -m)" "$found" "$script" "$version" "$(command -v npm)"
`

// A survey is what a sandbox says it has.
type survey struct {
	home, machine string
	// program is the agent's path, or empty.
	program string
	// isNodeScript says that program runs with whichever Node is on the PATH.
	isNodeScript bool
	// node is its version, or nil. It is not asked for if program runs without it.
	node   version
	hasNPM bool
}

// survey looks for the agent on the PATH, in its usual folders, and then in the folders given.
func (p *Profile) survey(ctx context.Context, session *client.Session, folders ...string) (survey, error) {
	arguments := []string{"-c", surveyScript, "sh", p.Program}
	for _, folder := range p.InstalledIn {
		if folder = p.usersPath(folder); path.IsAbs(folder) {
			arguments = append(arguments, folder)
		}
	}
	answer := &boundedBuffer{room: maxSurveyBytes}
	if _, err := session.Run(ctx, client.Argv("/bin/sh", append(arguments, folders...)...), client.Streams{Stdout: answer}); err != nil {
		return survey{}, fmt.Errorf("look for %s with the sandbox's /bin/sh: %w", p.Program, err)
	}
	lines := strings.Split(string(answer.bytes), "\n")
	if len(lines) != 7 || !path.IsAbs(lines[0]) {
		return survey{}, errors.New("an agent needs a home, and the sandbox's /bin/sh does not give one in HOME")
	}
	s := survey{home: lines[0], machine: lines[1], program: lines[2], isNodeScript: lines[3] != "", hasNPM: lines[5] != ""}
	s.node, _ = parseVersion(lines[4])
	return s, nil
}

// hasNode reports whether the sandbox has the version oldest, or a later one.
func (s survey) hasNode(oldest string) bool {
	wanted, _ := parseVersion(oldest)
	return s.node != nil && slices.Compare(s.node, wanted) >= 0
}

// A version has the numbers of one such as v22.19.0.
type version []uint64

func parseVersion(text string) (v version, ok bool) {
	for part := range strings.SplitSeq(strings.TrimPrefix(text, "v"), ".") {
		number, err := strconv.ParseUint(part, 10, 32)
		if err != nil {
			return nil, false
		}
		v = append(v, number)
	}
	return v, true
}
