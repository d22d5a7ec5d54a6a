package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"a13n-sandbox/test/internal/procfs"
)

// A served is a server in the workshop, and a Python program that calls it and Docker through their SDKs.
type served struct {
	pid int
	// ask returns how long the program took for one of its cases.
	ask func(words ...string) (time.Duration, error)
}

func (b *bench) serveCases() []benchCase {
	pair := func(ours, floor string) func() (trial, trial, error) {
		return func() (_, _ trial, _ error) {
			s, err := b.serve()
			return s.trial(ours), s.trial(floor), err
		}
	}
	var crowded *served
	return []benchCase{
		{name: "Serve: create, run a command, kill", floorName: "The same through Docker's Python SDK", rate: true, target: 10, prepare: pair("life", "docker-life")},
		{name: "Serve: `commands.run`", floorName: "Its `exec_run`", rate: true, target: 10, prepare: pair("command", "docker-command")},
		{
			name: fmt.Sprintf("Serve: `commands.run` among %d sandboxes", b.fleet), floorName: "The same before they were made", target: 1.3,
			prepare: func() (_, _ trial, err error) {
				crowded, err = b.serve()
				return crowded.trial("command"), crowded.trial("command"), err
			},
			between: func() error { return crowded.fill(b.fleet) },
		},
	}
}

func (b *bench) serveGauges() []gauge {
	return []gauge{{name: fmt.Sprintf("Serve: the server's memory with %d sandboxes, RSS", b.fleet), unit: "MiB", target: 200, read: func() (float64, error) {
		s, err := b.serve()
		if err == nil {
			err = s.fill(b.fleet)
		}
		if err != nil {
			return 0, err
		}
		rss, err := procfs.Memory(s.pid, "status", "VmRSS")
		return float64(rss) / mebibyte, err
	}}}
}

func (s *served) trial(name string) trial {
	return func() (time.Duration, error) { return s.ask(name) }
}

func (s *served) fill(count int) error {
	_, err := s.ask("fill", strconv.Itoa(count))
	return err
}

// serve lasts until the row is done.
func (b *bench) serve() (*served, error) {
	if _, err := os.Stat(b.python); err != nil {
		return nil, unavailable("-python names no Python with the SDKs, which make test-e2b installs")
	}
	w, err := b.workshop()
	if err != nil {
		return nil, err
	}
	image, err := w.dockerImage()
	if err != nil {
		return nil, err
	}
	rootfs, err := filepath.Abs(b.rootfs)
	if err != nil {
		return nil, err
	}
	server := exec.Command(filepath.Join(w.home, "a13n-sandbox"), "serve", "--driver", "native", "--listen", "127.0.0.1:0", "--max-sandboxes", strconv.Itoa(b.fleet+1))
	server.Dir, server.Env = w.home, append(os.Environ(), "HOME="+w.home, "XDG_DATA_HOME=", "XDG_STATE_HOME=", "XDG_CONFIG_HOME=", "A13N_SANDBOX_BASE_IMAGE=tar:"+rootfs)
	printed, err := server.StdoutPipe()
	if err == nil {
		err = w.start(server)
	}
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, func() error { return cmp.Or(server.Process.Signal(syscall.SIGTERM), server.Wait()) })

	caller := exec.Command(b.python, "test/e2b/bench.py", image)
	caller.Env, caller.Stderr = os.Environ(), os.Stderr
	for lines, left := bufio.NewScanner(printed), 3; left > 0; left-- {
		if !lines.Scan() {
			return nil, errors.New("the server has not started")
		}
		caller.Env = append(caller.Env, strings.TrimPrefix(lines.Text(), "export "))
	}
	questions, questionsErr := caller.StdinPipe()
	answers, answersErr := caller.StdoutPipe()
	if err := cmp.Or(questionsErr, answersErr, caller.Start()); err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, func() error { return cmp.Or(questions.Close(), caller.Wait()) })
	return &served{server.Process.Pid, func(words ...string) (took time.Duration, err error) {
		if _, err = fmt.Fprintln(questions, strings.Join(words, " ")); err == nil {
			_, err = fmt.Fscanln(answers, (*int64)(&took))
		}
		return took, err
	}}, nil
}
