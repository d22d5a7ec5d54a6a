package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

func (b *bench) historyCases() []benchCase {
	const step = "History: recording a step that changed one file"
	pair := func(copies int, ours, floor func(*sourceTree) (trial, error)) func() (trial, trial, error) {
		return func() (oursTrial, floorTrial trial, err error) {
			if floorTrial, err = b.onSourceTree(1, floor); err == nil {
				oursTrial, err = b.onSourceTree(copies, ours)
			}
			return oursTrial, floorTrial, err
		}
	}
	return []benchCase{
		{name: step + ", in Go's source tree", floorName: "`git add -A && git write-tree`", target: 0.25,
			prepare: pair(1, (*sourceTree).record, (*sourceTree).gitRecord)},
		{name: step + ", in ten times that", floorName: "The same in Go's source tree", target: 1.5,
			prepare: pair(10, (*sourceTree).record, (*sourceTree).record)},
		{name: "History: `history.start` in Go's source tree", floorName: "`cp -a` of it", target: 0.5,
			prepare: pair(1, (*sourceTree).start, (*sourceTree).copyAll)},
	}
}

// A sourceTree is a workspace with copies of Go's source tree. What is kept of it lies beside it, on the same disk.
type sourceTree struct {
	*bench
	beside, workspace string
	edits             int
}

func (b *bench) onSourceTree(copies int, prepare func(*sourceTree) (trial, error)) (trial, error) {
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, err
	}
	s := &sourceTree{bench: b}
	if s.beside, err = b.directory(b.disk); err != nil {
		return nil, err
	}
	if s.beside, err = filepath.EvalSymlinks(s.beside); err != nil {
		return nil, err
	}
	s.workspace = filepath.Join(s.beside, "workspace")
	// The further copies are hard links, which spares the disk and leaves as many names.
	const script = `mkdir workspace; cp -RL "$1/src" workspace/1; chmod -R u+w workspace; for n in $(seq 2 "$2"); do cp -al workspace/1 "workspace/$n"; done`
	if err := s.sh(script, strings.TrimSpace(string(goRoot)), fmt.Sprint(copies)); err != nil {
		return nil, err
	}
	defer syscall.Sync() // or the disk would still be writing during the first trials
	return prepare(s)
}

func (s *sourceTree) sh(script string, args ...string) error {
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir, cmd.Env = s.beside, []string{"PATH=" + os.Getenv("PATH")}
	return runQuietly(cmd, (*exec.Cmd).Start)
}

func (s *sourceTree) edit() error {
	s.edits++
	return os.WriteFile(filepath.Join(s.workspace, "1/net/http/edited.go"), fmt.Appendln(nil, "package http //", s.edits), 0o644)
}

// open starts a daemon with an empty store.
func (s *sourceTree) open() (_ *client.Session, stop func() error, _ error) {
	store := filepath.Join(s.beside, "store")
	cmd := s.daemon(filepath.Base(s.beside))
	cmd.Env = append(cmd.Env, "A13N_ENVD_HISTORY_DIR="+store, "A13N_ENVD_HISTORY_WORKSPACE="+s.workspace)
	device, err := client.Start(s.ctx, cmd, client.Options{Extensions: true})
	if err != nil {
		return nil, nil, err
	}
	stop = func() error { return errors.Join(device.Close(), os.RemoveAll(store)) }
	session, err := device.OpenSession(s.ctx, client.SessionOptions{})
	if err != nil {
		return nil, nil, errors.Join(err, stop())
	}
	return session, stop, nil
}

func (s *sourceTree) begin(session *client.Session) error {
	_, err := session.HistoryStart(s.ctx, &eipv1.HistoryStartParams{Workspace: s.workspace})
	return err
}

func (s *sourceTree) start() (trial, error) {
	return func() (time.Duration, error) {
		session, stop, err := s.open()
		if err != nil {
			return 0, err
		}
		took, err := timed(func() error { return s.begin(session) })()
		return took, errors.Join(err, stop())
	}, nil
}

func (s *sourceTree) copyAll() (trial, error) {
	return amid(nothing, func() error { return s.sh("cp -a workspace copy") }, func() error { return s.sh("rm -r copy") }), nil
}

// record has a process running, whose open files each step looks at, as it does at an agent's.
func (s *sourceTree) record() (trial, error) {
	session, stop, err := s.open()
	if err != nil {
		return nil, err
	}
	s.cleanups = append(s.cleanups, stop)
	if _, err := session.ProcessStart(s.ctx, &eipv1.ProcessStartParams{Request: client.Argv("sleep", "3600")}); err != nil {
		return nil, err
	}
	return amid(s.edit, func() error {
		result, err := session.HistoryRecord(s.ctx, &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_COMMAND})
		if err == nil && !result.GetRecorded() {
			err = errors.New("the change made no step")
		}
		return err
	}, nothing), s.begin(session)
}

func (s *sourceTree) gitRecord() (trial, error) {
	record := func() error { return s.sh("cd workspace; git add -A && git write-tree") }
	if err := s.sh("git init -q workspace"); err != nil {
		return nil, err
	}
	return amid(s.edit, record, nothing), record()
}
