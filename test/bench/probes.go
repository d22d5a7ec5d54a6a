package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

func (b *bench) probeGauges() []gauge {
	return []gauge{{name: "Probe: `--agent keyword`, 10,000 queries against 1,000 skills", unit: "ms", target: 2000, read: b.keywordProbe}}
}

// keywordProbe times the whole command. Its words are as unevenly common as those of a language.
func (b *bench) keywordProbe() (float64, error) {
	const skills, queries, vocabulary = 1000, 10_000, 5000
	directory, err := os.MkdirTemp(b.disk, "a13n-bench-")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(directory)
	random := rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, vocabulary)
	sentence := func(length int) string {
		words := make([]string, length)
		for i := range words {
			words[i] = fmt.Sprint("word", random.Uint64())
		}
		return strings.Join(words, " ")
	}
	for i := range skills {
		name := fmt.Sprint("skill-", i)
		path := filepath.Join(directory, "skills", name)
		if err := os.MkdirAll(path, 0o755); err != nil {
			return 0, err
		} else if err := os.WriteFile(filepath.Join(path, "SKILL.md"), fmt.Appendf(nil, "---\nname: %s\ndescription: %s\n---\n%s\n", name, sentence(40), sentence(400)), 0o644); err != nil {
			return 0, err
		}
	}
	var list bytes.Buffer
	for i := range queries {
		fmt.Fprintf(&list, `{"query_id": "q%d", "text": %q, "expected_skill": "skill-%d"}`+"\n", i, sentence(15), i%skills)
	}
	if err := os.WriteFile(filepath.Join(directory, "queries"), list.Bytes(), 0o644); err != nil {
		return 0, err
	}
	program, err := filepath.Abs(filepath.Join(filepath.Dir(b.envd), "a13n-sandbox"))
	if err != nil {
		return 0, err
	}
	cmd := exec.Command(program, strings.Fields("probe --agent keyword --skills skills --queries queries --out out --min-accuracy 0 --min-recall 0 --max-misroutes 1")...)
	cmd.Dir = directory
	took, err := timed(func() error { return runQuietly(cmd, (*exec.Cmd).Start) })()
	return float64(took.Milliseconds()), err
}

func (b *bench) probeCases() []benchCase {
	return []benchCase{{name: "Probe: the time between one agent's end and the next one's start, with 20 skills", floorName: "Claude Code, to its first event", target: 0.1, prepare: b.liveProbe}}
}

// idleProfile has Claude Code's clean room, key and gateway, and a program that only waits, as an agent does for its model.
const idleProfile = `extends = "claude"
program = "sh"
clean.probe.arguments = ["-c", '''sleep 0.5; echo '{"type": "result"}' ''']
`

// liveProbe compares a probe of that with the real Claude Code, which has no network, and is ended at its first event.
func (b *bench) liveProbe() (ours, floor trial, _ error) {
	const skills, probes = 20, 4
	agents := os.Getenv("SANDBOX_TEST_AGENTS")
	if agents == "" {
		return nil, nil, unavailable("SANDBOX_TEST_AGENTS names no npm prefix with Claude Code")
	}
	w, err := b.workshop()
	if err != nil {
		return nil, nil, err
	}
	sh := func(script string, args ...string) error {
		cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
		cmd.Dir, cmd.Env = w.home, []string{"HOME=" + w.home, "PATH=/usr/local/bin:/usr/bin:/bin", "XDG_RUNTIME_DIR=" + os.Getenv("XDG_RUNTIME_DIR")}
		return runQuietly(cmd, w.start)
	}
	ours = func() (time.Duration, error) {
		if err := sh(`rm -f probe/out; ANTHROPIC_API_KEY=unused exec ./a13n-sandbox probe --yes --image host --agent idle --skills probe/skills \
			--queries probe/queries --out probe/out --attempts "$1"`, fmt.Sprint(probes)); err != nil {
			return 0, err
		}
		return meanGap(filepath.Join(w.home, "probe", "out"))
	}
	floor = amid(func() error { return sh("rm -rf probe/home; mkdir probe/home") }, func() error {
		return sh(`cd probe/home; mkfifo events; export HOME="$PWD" CLAUDE_CODE_TMPDIR="$PWD" CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1
			export ANTHROPIC_API_KEY=unused ANTHROPIC_BASE_URL=http://127.0.0.1:1
			exec unshare --map-current-user --net --pid --fork --mount-proc --kill-child sh -c '"$0" -p hello --output-format stream-json --verbose </dev/null >events & grep -q init events' "$1"`,
			filepath.Join(agents, "bin", "claude"))
	}, func() error { return nil })
	return ours, floor, sh(`mkdir -p .config/a13n-sandbox/agents .local/share probe; printf %s "$1" >.config/a13n-sandbox/agents/idle.toml
		printf 'text,expected_skill\nHello,\n' >probe/queries
		for n in $(seq "$2"); do
			mkdir -p "probe/skills/skill-$n"; printf -- '---\nname: skill-%s\ndescription: One of many\n---\n' "$n" >"probe/skills/skill-$n/SKILL.md"
		done`, idleProfile, fmt.Sprint(skills))
}

// meanGap returns the time from one record to the next, less the agent's own.
func meanGap(path string) (time.Duration, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return 0, err
	}
	var (
		gaps  time.Duration
		count int
		last  time.Time
	)
	for line := range bytes.Lines(text) {
		var record struct {
			At time.Time `json:"recorded_at"`
			Ms int64     `json:"duration_ms"`
		}
		if err := json.Unmarshal(line, &record); err != nil {
			return 0, err
		} else if !last.IsZero() {
			gaps, count = gaps+record.At.Sub(last)-time.Duration(record.Ms)*time.Millisecond, count+1
		}
		last = record.At
	}
	return gaps / time.Duration(count), nil
}
