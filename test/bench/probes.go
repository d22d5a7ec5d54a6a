package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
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
