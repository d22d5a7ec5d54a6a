package userns

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"

	"a13n-sandbox/cmd/internal/child"
)

// A Runner is this program, started as `PROGRAM in-namespace FILES`.
//
//	parent ── fd 3: a call, once the last has its answer ──▶ runner, which exits when this closes
//	parent ◀─ fd 4: an answer ────────────────────────────── runner
const (
	runnerArgument = "in-namespace"
	callFD         = 3
	answerFD       = 4
	firstFileFD    = 5
)

// jobs is filled while packages are initialized, and only read afterwards.
var jobs = map[string]func(request json.RawMessage, files []*os.File) (json.RawMessage, error){}

type call struct {
	Job     string
	Request json.RawMessage
}

type answer struct {
	Result json.RawMessage
	Err    *jobError
}

// A Job is a function that runs as the root of a user namespace, in a [Runner].
type Job[Request, Result any] struct{ name string }

// Register makes a Job, for a package-level variable. Request and Result travel as JSON.
// run gets the Files of its [Options], and has their streams as os.Stdin, os.Stdout and os.Stderr.
func Register[Request, Result any](name string, run func(request Request, files []*os.File) (Result, error)) Job[Request, Result] {
	if jobs[name] != nil {
		panic("two jobs are named " + name)
	}
	jobs[name] = func(encoded json.RawMessage, files []*os.File) (json.RawMessage, error) {
		var request Request
		if err := json.Unmarshal(encoded, &request); err != nil {
			return nil, fmt.Errorf("read the request: %w", err)
		}
		result, err := run(request, files)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
	return Job[Request, Result]{name}
}

// Options are what the jobs of a Runner have besides their requests.
type Options struct {
	// Dir is where it starts. The namespace's root may be unable to walk there, so the job uses relative paths.
	// See [Mapping.Give].
	Dir string
	// Each stream may be nil. An error in copying one is Run's error.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Files stay open in the job until it ends, so a lock among them outlasts a parent that is killed.
	Files []*os.File
	// CloneFlags are further namespaces. The programs that a job starts end with it only if there is a PID namespace.
	CloneFlags uintptr
}

// Run returns once the job's process has ended, which it does at once if ctx ends or this process dies.
// The job's error keeps its text and its errno.
func (j Job[Request, Result]) Run(ctx context.Context, m Mapping, request Request, o Options) (result Result, _ error) {
	runner, err := m.StartRunner(ctx, o)
	if err != nil {
		return result, err
	}
	result, err = j.RunIn(runner, request)
	return result, cmp.Or(runner.Close(), err)
}

// RunIn returns once the job has, and leaves r for another.
func (j Job[Request, Result]) RunIn(r *Runner, request Request) (result Result, _ error) {
	encoded, err := json.Marshal(request)
	if err == nil {
		encoded, err = r.call(call{j.name, encoded})
	}
	if err == nil {
		err = json.Unmarshal(encoded, &result)
	}
	return result, err
}

// A Runner is a process that runs jobs, one at a time. Its start takes longer than most jobs, and can overlap other work.
type Runner struct {
	ctx       context.Context
	cmd       *exec.Cmd
	calls     *os.File
	wait      func() error
	answers   *json.Decoder
	lastWords bytes.Buffer
}

// StartRunner returns while the process still loads. That ends at once if ctx does, or this process dies.
func (m Mapping) StartRunner(ctx context.Context, o Options) (*Runner, error) {
	runnersCalls, calls, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer runnersCalls.Close()
	answers, runnersAnswers, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, calls.Close())
	}
	defer runnersAnswers.Close()

	cmd := exec.CommandContext(ctx, "/proc/self/exe", runnerArgument, fmt.Sprint(len(o.Files)))
	r := &Runner{ctx: ctx, cmd: cmd, calls: calls, answers: json.NewDecoder(answers)}
	cmd.Args[0] = os.Args[0]
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = o.Dir, o.Stdin, o.Stdout, o.Stderr
	cmd.ExtraFiles = append([]*os.File{runnersCalls, runnersAnswers}, o.Files...)
	// The terminal's signals go to the parent alone, which decides whether a job is to finish.
	child.Detach(cmd)
	if o.Stderr == nil {
		cmd.Stderr = &r.lastWords
	}
	if err := m.Start(cmd, o.CloneFlags); err != nil {
		_, _ = calls.Close(), answers.Close()
		return nil, causeOr(ctx, err)
	}
	r.wait = sync.OnceValue(func() error {
		defer answers.Close()
		err := cmd.Wait()
		if _, exited := errors.AsType[*exec.ExitError](err); err == nil || exited {
			return nil // a call that it has not answered says so
		}
		return causeOr(ctx, err)
	})
	return r, nil
}

// Dismiss tells the process to end, so that a later Close need not wait.
func (r *Runner) Dismiss() { _ = r.calls.Close() } // it may be closed already

// Close ends the process, and returns once it has gone. It may be called again.
func (r *Runner) Close() error {
	r.Dismiss()
	return r.wait()
}

func (r *Runner) call(c call) (json.RawMessage, error) {
	_ = json.NewEncoder(r.calls).Encode(c) // if the process has died, no answer comes
	var got answer
	switch err := r.answers.Decode(&got); {
	case err != nil:
		err = r.Close()
		return nil, cmp.Or(err, causeOr(r.ctx, fmt.Errorf("the job %q ended with no answer (%v) %.2000s", c.Job, r.cmd.ProcessState, r.lastWords.Bytes())))
	case got.Err != nil:
		return nil, got.Err.unpack()
	default:
		return got.Result, nil
	}
}

func causeOr(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// Dispatch never returns in a process that was started as a Runner. It comes first in main, and in a TestMain.
func Dispatch() {
	if len(os.Args) != 3 || os.Args[1] != runnerArgument {
		return
	}
	unready := enterRunner(os.Args[2])
	calls, answers := make(chan call), json.NewEncoder(inherit(answerFD))
	go func() {
		for from := json.NewDecoder(inherit(callFD)); ; {
			var c call
			if from.Decode(&c) != nil {
				syscall.Exit(0) // os.Exit would wait a second under the race detector
			}
			calls <- c
		}
	}()
	for c := range calls {
		var result json.RawMessage
		err := unready
		if run := jobs[c.Job]; run == nil {
			err = fmt.Errorf("this program has no job %q", c.Job)
		} else if err == nil {
			result, err = run(c.Request, heldFiles)
		}
		if failure := answers.Encode(answer{result, packError(err)}); failure != nil {
			fmt.Fprintln(os.Stderr, errors.Join(err, failure))
			os.Exit(1)
		}
	}
}

func enterRunner(fileCount string) error {
	count, err := strconv.Atoi(fileCount)
	for i := range count {
		heldFiles = append(heldFiles, inherit(firstFileFD+i))
	}
	return cmp.Or(err, Enter())
}

// heldFiles keeps the collector from closing a lock that the job never looks at.
var heldFiles []*os.File

func inherit(fd int) *os.File {
	closeOnExec(fd)
	return os.NewFile(uintptr(fd), fmt.Sprint("descriptor ", fd))
}
