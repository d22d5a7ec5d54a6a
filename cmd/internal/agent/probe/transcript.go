package probe

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/agent/skill"
)

// An agent's output is not trusted.
const (
	maxOutputBytes = 256 << 20
	maxEventBytes  = 16 << 20
	// maxNames bounds each list in a Record, beyond the catalog's own size.
	maxNames          = 1000
	maxNameBytes      = 512
	maxReasoningBytes = 8 << 10
)

// pathArguments are those in which agents give a tool a path.
var pathArguments = []string{
	"path", "Path", "AbsolutePath", "DirectoryPath", "SearchDirectory", "SearchPath", "file", "file_path", "filePath", "dir_path",
	"directory_path", "directoryPath", "path_str",
}

// A transcript reads the output of one probe's agent, as a profile says.
type transcript struct {
	format *agent.OneShot
	budget Budget
	// residents has the name of each staged skill, by that name in lower case.
	residents map[string]string
	expected  string
	// stop ends the agent.
	stop func()

	seen Observation
	// These are nil until the agent lists some.
	listed, offered map[string]bool
	called          map[string]bool
	turnID          string
	tokens          int64
	// failure is the agent's own word for one.
	failure                        string
	hasEnded, isOver, isKeyRefused bool

	unread []byte
	total  int
}

// Write takes the agent's stdout, and never fails.
func (t *transcript) Write(more []byte) (int, error) {
	t.total += len(more)
	for part := range bytes.Lines(more) {
		if t.isOver {
			break
		} else if t.unread = append(t.unread, part...); t.total > maxOutputBytes || len(t.unread) > maxEventBytes {
			t.failure, t.unread = "its output is too long", nil
			t.end("")
		} else if !t.format.IsDocument && part[len(part)-1] == '\n' {
			t.flush()
		}
	}
	return len(more), nil
}

// flush skips what is no JSON object. json.Valid also bounds the depth, which gjson does not.
func (t *transcript) flush() {
	text := bytes.TrimSpace(t.unread)
	if t.unread = t.unread[:0]; !bytes.HasPrefix(text, []byte("{")) || !json.Valid(text) {
		return
	}
	object := gjson.ParseBytes(text)
	for _, event := range t.format.Events {
		if !t.isOver && isOfKind(object, event) {
			t.take(object, event)
		}
	}
}

func isOfKind(object gjson.Result, event agent.Event) bool {
	for path, value := range event.When {
		if object.Get(path).String() != value {
			return false
		}
	}
	for path, value := range event.Unless {
		if object.Get(path).String() == value {
			return false
		}
	}
	return true
}

// find returns the value at path, or each item of the list, or list of lists, there. It returns none for an empty path.
func find(object gjson.Result, path string) (values []gjson.Result) {
	if path == "" {
		return nil
	}
	values = []gjson.Result{object.Get(path)}
	for range 2 {
		var items []gjson.Result
		for _, value := range values {
			items = append(items, value.Array()...) // any other value is a list of itself, and null an empty one
		}
		values = items
	}
	return values
}

func (t *transcript) end(why Stop) {
	t.seen.StoppedBy, t.isOver = why, true
	t.stop()
}

func (t *transcript) take(object gjson.Result, event agent.Event) {
	id := object.Get(event.TurnID).String()
	isRepeat := event.IsTurn && id != "" && id == t.turnID
	if event.IsTurn && !isRepeat {
		if t.seen.TurnsTaken == t.budget.Turns {
			t.end(StopAtTurns)
			return
		} else if t.isSpent() {
			t.end(StopAtTokens)
			return
		}
		t.seen.TurnsTaken, t.turnID, t.failure = t.seen.TurnsTaken+1, id, ""
	}
	if !isRepeat {
		t.count(object, event)
	}
	t.takeLists(object, event)
	for _, model := range find(object, event.Model) {
		t.seen.ResolvedModel = clip(model.String(), maxNameBytes)
	}
	for _, text := range find(object, event.Text) {
		t.seen.Reasoning = clip(t.seen.Reasoning+text.String()+"\n", maxReasoningBytes)
	}
	for _, call := range find(object, event.Calls) {
		tool := call.Get(event.Tool).String()
		t.note(&t.called, tool)
		t.invoke(t.skillOf(tool, call.Get(event.Input)))
	}
	for _, picked := range find(object, event.Picked) {
		t.invoke(picked.String())
	}
	t.hasEnded = t.hasEnded || event.Ends
	if event.Failure != "" {
		t.fail(cmp.Or(object.Get(event.Failure).String(), "it gave no cause"))
	}
	// A turn that has an ID may go on in the next event, with its pick.
	if !t.isOver && !t.hasEnded && id == "" && t.isSpent() {
		t.end(StopAtTokens)
	}
}

func (t *transcript) isSpent() bool { return t.budget.Tokens > 0 && t.tokens >= t.budget.Tokens }

func (t *transcript) count(object gjson.Result, event agent.Event) {
	// Bounded, so that no sum overflows.
	amount := func(value gjson.Result) float64 { return min(max(0, value.Num), 1e9) }
	for _, path := range event.PromptTokens {
		for _, value := range find(object, path) {
			t.seen.PromptTokens = new(*cmp.Or(t.seen.PromptTokens, new(int64)) + int64(amount(value)))
			t.tokens += int64(amount(value))
		}
	}
	for _, path := range event.OutputTokens {
		t.tokens += int64(amount(object.Get(path)))
	}
	for _, value := range find(object, event.Cost) {
		t.seen.CostUSD = new(*cmp.Or(t.seen.CostUSD, new(float64)) + amount(value))
	}
}

func (t *transcript) takeLists(object gjson.Result, event agent.Event) {
	if event.Skills != "" {
		t.note(&t.listed) // a list that is empty says something too
	}
	for _, value := range find(object, event.Skills) {
		if event.Pattern == "" {
			t.note(&t.listed, value.String())
			continue
		}
		for _, match := range regexp.MustCompile(event.Pattern).FindAllStringSubmatch(value.String(), len(t.residents)+maxNames) {
			t.note(&t.listed, match[1])
		}
	}
	for _, tool := range find(object, event.Tools) {
		t.note(&t.offered, tool.String())
	}
}

func (t *transcript) note(set *map[string]bool, names ...string) {
	if *set == nil {
		*set = map[string]bool{}
	}
	for _, name := range names {
		if name != "" && len(*set) < len(t.residents)+maxNames {
			(*set)[clip(name, maxNameBytes)] = true
		}
	}
}

// skillOf returns the skill that a call invokes, or "".
func (t *transcript) skillOf(tool string, input gjson.Result) string {
	if t.format.SkillTool != "" && strings.HasSuffix(tool, t.format.SkillTool) {
		name, _, _ := strings.Cut(strings.TrimPrefix(input.Get(t.format.SkillArgument).String(), "/"), "/")
		return cmp.Or(t.residents[strings.ToLower(name)], name)
	}
	for _, argument := range pathArguments {
		if path := input.Get(argument).String(); path != "" {
			return t.skillAt(path)
		}
	}
	// A shell command invokes the first skill whose manifest it names.
	if before, _, found := strings.Cut(input.Get("command").String(), "/"+skill.Manifest); found {
		return t.residents[strings.ToLower(strings.TrimRight(before[strings.LastIndexAny(strings.TrimRight(before, `"'`), `/ "'`)+1:], `"'`))]
	}
	return ""
}

// skillAt takes the folder of a manifest, or else one in a folder named skills.
func (t *transcript) skillAt(path string) string {
	parts := strings.Split(strings.ToLower(path), "/")
	if last := len(parts) - 1; last > 0 && strings.EqualFold(parts[last], skill.Manifest) && t.residents[parts[last-1]] != "" {
		return t.residents[parts[last-1]]
	}
	for i, part := range parts[1:] {
		if parts[i] == "skills" && t.residents[part] != "" {
			return t.residents[part]
		}
	}
	return ""
}

// invoke does not count a repeat of the last invocation.
func (t *transcript) invoke(name string) {
	invoked := &t.seen.InvokedSkills
	if name = clip(name, maxNameBytes); t.isOver || name == "" || len(*invoked) == maxNames || len(*invoked) > 0 && (*invoked)[len(*invoked)-1] == name {
		return
	}
	if *invoked = append(*invoked, name); t.budget.StopsEarly && (name == t.expected || len(*invoked) == t.budget.Turns) {
		t.seen.EarlyExit = true
		t.end(StopAtPick)
	}
}

// fail stops an agent whose key is refused, since some try again for minutes. Before the first turn, no skill can feign that.
func (t *transcript) fail(cause string) {
	t.failure = clip(strings.Join(strings.Fields(clip(cause, maxReasoningBytes)), " "), maxNameBytes)
	refusal := regexp.MustCompile(`(?i)\b401\b|authenticat|unauthorized|(invalid|incorrect)[ _x-]*api[ _-]?key|api key not valid`)
	if t.seen.TurnsTaken == 0 && refusal.MatchString(t.failure) {
		t.isKeyRefused = true
		t.end("")
	}
}

// finish returns what was seen, once the agent has ended. lastWords say why, if it has given no result.
func (t *transcript) finish(lastWords string) Observation {
	t.flush()
	seen := t.seen
	seen.Reasoning = strings.TrimSpace(seen.Reasoning)
	if t.listed != nil {
		seen.ObservedCatalog = append([]string{}, slices.Sorted(maps.Keys(t.listed))...)
	}
	// If the agent lists its tools, a call of any other is the model's mistake, and no leak.
	if seen.ObservedTools = slices.Sorted(maps.Keys(t.offered)); t.offered == nil {
		seen.ObservedTools = slices.Sorted(maps.Keys(t.called))
	}
	switch {
	case seen.StoppedBy != "":
	case t.failure != "":
		seen.Failure = "runtime error: " + t.failure
	case !t.hasEnded:
		seen.Failure = "no result event: " + clip(lastWords, maxNameBytes)
	}
	return seen
}

// clip returns a copy, so that a Record does not keep a whole event in memory.
func clip(text string, bytes int) string {
	return strings.Clone(strings.ToValidUTF8(text[:min(len(text), bytes)], ""))
}
