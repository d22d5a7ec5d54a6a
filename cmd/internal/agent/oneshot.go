package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/agent/skill"
	"a13n-sandbox/proto/client"
)

const (
	// stepHook is in each file that has the agent end steps, of which a probe keeps none.
	stepHook = "/run/a13n-envd/step"
	// wordJoiner is invisible, and no space, so that no agent trims it.
	wordJoiner = "\u2060"
)

// A OneShot says how an agent answers one query in a clean room, and how its output is read.
type OneShot struct {
	// Arguments are all that it gets, with {{tools}}, {{turns}} and {{query}} filled in. Without {{query}}, that goes to its stdin.
	Arguments []string `toml:"arguments"`
	// Model is added if one is chosen, with {{model}} filled in.
	Model []string `toml:"model"`
	// Reserved has the characters with which a query would be taken for a command or a file.
	Reserved string `toml:"reserved"`
	// Tools are those that it needs to invoke a skill.
	Tools []string `toml:"tools"`
	Files []File   `toml:"files"`
	// ToolFiles are applied for each further tool, with {{tool}} filled in.
	ToolFiles []File `toml:"tool_files"`

	// SkillTool is the end of the name of the tool that invokes a skill, and SkillArgument has the skill's name.
	// Without them, a skill is invoked by reading its files.
	SkillTool     string `toml:"skill_tool"`
	SkillArgument string `toml:"skill_argument"`
	// IsDocument says that the output is one JSON value, and not one on each line.
	IsDocument bool    `toml:"document"`
	Events     []Event `toml:"events"`
}

// An Event says what one kind of JSON object in an agent's output tells. Its strings are GJSON paths, but for Pattern.
type Event struct {
	// An object is of this kind if it has all of the values in When, and none of those in Unless.
	When   map[string]string `toml:"when"`
	Unless map[string]string `toml:"unless"`

	Model string `toml:"model"`
	// Skills and Tools are those that the agent offers its model. With a Pattern, Skills is a text, and each match's first group a name.
	Skills  string `toml:"skills"`
	Pattern string `toml:"pattern"`
	Tools   string `toml:"tools"`
	// Calls are those of tools. Tool and Input are within each.
	Calls string `toml:"calls"`
	Tool  string `toml:"tool"`
	Input string `toml:"input"`
	// Picked is a skill that the agent says it has chosen.
	Picked string `toml:"picked"`
	Text   string `toml:"text"`

	// IsTurn says that the model has answered. Objects in a row with the same TurnID are one answer, whose numbers count once.
	IsTurn bool   `toml:"turn"`
	TurnID string `toml:"turn_id"`
	// These are added up.
	PromptTokens []string `toml:"prompt_tokens"`
	OutputTokens []string `toml:"output_tokens"`
	Cost         string   `toml:"cost"`

	// Failure has the cause of one. A later turn takes it back.
	Failure string `toml:"failure"`
	// Ends says that the agent has come to an end, good or bad.
	Ends bool `toml:"ends"`
}

func (e Event) check() error {
	if pattern, err := regexp.Compile(e.Pattern); err != nil {
		return fmt.Errorf("pattern: %w", err)
	} else if e.Pattern != "" && pattern.NumSubexp() == 0 {
		return errors.New("pattern needs a group, for the skill's name")
	} else if e.Calls != "" && e.Tool == "" {
		return errors.New("calls needs tool")
	}
	return nil
}

// A Setup is what all probes of one run ask of an agent.
type Setup struct {
	Skills *skill.Catalog
	// Model is empty for the agent's own choice.
	Model string
	Turns int
	// MoreTools are offered beside the OneShot's own.
	MoreTools []string
}

// CheckProbe says why the agent cannot be probed so, if so.
func (p *Profile) CheckProbe(s Setup) error {
	switch probe := p.Clean.Probe; {
	case p.CheckClean() != nil:
		return p.CheckClean()
	case !slices.ContainsFunc(probe.Events, func(e Event) bool { return e.Ends }):
		return fmt.Errorf("%s cannot be probed: its profile needs [[clean.probe.events]], one of them with ends = true", p.Name)
	case s.Model != "" && probe.Model == nil:
		return fmt.Errorf("the profile of %s does not say how to choose a model", p.Name)
	case strings.HasPrefix(s.Model, "-"):
		return fmt.Errorf("%q is no name of a model", s.Model)
	}
	if i := slices.IndexFunc(s.MoreTools, func(name string) bool { return !isName(name) }); i >= 0 {
		return fmt.Errorf("%q is no name of a tool: give the name alone, such as Bash", s.MoreTools[i])
	}
	return nil
}

// ProbeTools returns all that the agent should have.
func (p *Profile) ProbeTools(s Setup) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Clean.Probe.Tools, s.MoreTools))))
}

// Circumstances are what the agent takes from the user's environment, less the keys' values.
func (a *Agent) Circumstances() (words []string) {
	for _, k := range a.keys {
		words = append(words, k.Variable+" "+k.URL)
	}
	for _, name := range a.Passed {
		words = append(words, name+"="+os.Getenv(name))
	}
	return words
}

// PrepareProbe makes the clean room in a Session that has just been opened with the agent's keys.
// The Command lacks its Argv.
func (a *Agent) PrepareProbe(ctx context.Context, session *client.Session, at Location, s Setup) (Command, error) {
	probe, placeholders := a.Clean.Probe, map[string]string{}
	for _, secret := range session.Descriptor().GetEgress().GetSecrets() {
		placeholders[secret.GetEnv()] = secret.GetSentinel()
	}
	files := slices.DeleteFunc(a.files(placeholders), func(f File) bool { return strings.Contains(f.Text+f.Set, stepHook) })
	files = slices.Concat(files, a.Clean.Files, probe.Files)
	for _, tool := range s.MoreTools {
		if !slices.Contains(probe.Tools, tool) {
			files = append(files, filled(probe.ToolFiles, strings.NewReplacer("{{tool}}", tool))...)
		}
	}
	return a.furnishClean(ctx, session, at, placeholders, files, s.Skills)
}

// ProbeWords returns what makes the agent answer query.
func (a *Agent) ProbeWords(at Location, s Setup, query string) (argv []string, stdin []byte) {
	probe := a.Clean.Probe
	// On both sides, since some agents find an @ anywhere.
	if text := strings.TrimSpace(query); strings.IndexAny(text, probe.Reserved) == 0 {
		_, size := utf8.DecodeRuneInString(text)
		query = wordJoiner + text[:size] + wordJoiner + text[size:]
	}
	arguments := probe.Arguments
	if s.Model != "" {
		arguments = slices.Concat(arguments, probe.Model)
	}
	filler := strings.NewReplacer("{{tools}}", strings.Join(a.ProbeTools(s), ","), "{{turns}}", strconv.Itoa(s.Turns), "{{model}}", s.Model, "{{query}}", query)
	argv, stdin = slices.Clone(at.start), []byte(query)
	for _, argument := range arguments {
		if argv = append(argv, filler.Replace(argument)); strings.Contains(argument, "{{query}}") {
			stdin = nil
		}
	}
	return argv, stdin
}
