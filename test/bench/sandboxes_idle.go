package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

func (b *bench) sandboxGauges() []gauge {
	return []gauge{
		{name: "Sandbox: memory of one that is idle and alone, PSS", unit: "MiB", target: 15, read: func() (float64, error) { return b.sandboxMemory(1) }},
		{name: "Sandbox: memory of each of 10 that are idle, PSS", unit: "MiB", target: 15, read: func() (float64, error) { return b.sandboxMemory(10) }},
		{name: "Sandbox: wake-ups of one that is idle, in 5 s", unit: "context switches", target: 0, read: b.sandboxWakeUps},
	}
}

// idleSandboxes returns the PIDs of their daemons. Each has run a command.
func (b *bench) idleSandboxes(count int) (daemons []int, _ error) {
	s, err := b.stage(usualImage)
	for i := 0; i < count && err == nil; i++ {
		_, err = s.standing()
	}
	if err != nil {
		return nil, err
	}
	notes, err := filepath.Glob(filepath.Join(s.home, ".local/share/a13n-sandbox/sandboxes/*/generation-*/process"))
	if err == nil && len(notes) != count {
		err = fmt.Errorf("%d sandboxes have %d daemons", count, len(notes))
	}
	for _, note := range notes {
		var process struct{ PID int }
		text, readErr := os.ReadFile(note)
		err = errors.Join(err, readErr, json.Unmarshal(text, &process))
		daemons = append(daemons, process.PID)
	}
	return daemons, err
}

func (b *bench) sandboxMemory(count int) (float64, error) {
	daemons, err := b.idleSandboxes(count)
	if err != nil {
		return 0, err
	}
	var total int64
	for _, pid := range daemons {
		pss, err := familyPSS(pid)
		if err != nil {
			return 0, err
		}
		total += pss
	}
	return float64(total) / float64(count) / mebibyte, nil
}

func (b *bench) sandboxWakeUps() (float64, error) {
	daemons, err := b.idleSandboxes(1)
	if err != nil {
		return 0, err
	}
	return familyWakeUps(daemons[0])
}
