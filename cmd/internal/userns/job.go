package userns

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"

	"a13n-sandbox/cmd/internal/child"
)

// A job is this program, started as `PROGRAM in-namespace NAME FILES`.
//
//	parent ── fd 3: the request, and then nothing until the parent dies ──▶ job
//	parent ◀─ fd 4: an answer ───────────────────────────────────────────── job
const (
	jobArgument = "in-namespace"
	requestFD   = 3
	answerFD    = 4
	firstFileFD = 5
)

// jobs is filled while packages are initialized, and only read afterwards.
var jobs = map[string]func(requests *os.File, files []*os.File) (json.RawMessage, error){}

type answer struct {
	Result json.RawMessage
	Err    *jobError
}

// A Job is a function that runs as the root of a user namespace, in a process of its own.
type Job[Request, Result any] struct{ name string }

// Register makes a Job, for a package-level variable. Request and Result travel as JSON.
// run gets the Files of its [Options], and has their streams as os.Stdin, os.Stdout and os.Stderr.
func Register[Request, Result any](name string, run func(request Request, files []*os.File) (Result, error)) Job[Request, Result] {
	if jobs[name] != nil {
		panic("two jobs are named " + name)
	}
	jobs[name] = func(requests *os.File, files []*os.File) (json.RawMessage, error) {
		var request Request
		if err := json.NewDecoder(requests).Decode(&request); err != nil {
			return nil, fmt.Errorf("read the request: %w", err)
		}
		go func() {
			_, _ = io.Copy(io.Discard, requests)
			os.Exit(1) // the parent has died
		}()
		result, err := run(request, files)
		if err != nil {
			return nil, err
		}
		return json.Marshal(result)
	}
	return Job[Request, Result]{name}
}

// Options are what a job has besides its request.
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
	encoded, err := json.Marshal(request)
	if err == nil {
		encoded, err = m.runJob(ctx, j.name, encoded, o)
	}
	if err == nil {
		err = json.Unmarshal(encoded, &result)
	}
	return result, err
}

func (m Mapping) runJob(ctx context.Context, name string, request []byte, o Options) (json.RawMessage, error) {
	jobRequests, requests, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer requests.Close()
	answers, jobAnswers, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, jobRequests.Close())
	}
	defer answers.Close()

	cmd := exec.CommandContext(ctx, "/proc/self/exe", jobArgument, name, fmt.Sprint(len(o.Files)))
	cmd.Args[0] = os.Args[0]
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = o.Dir, o.Stdin, o.Stdout, o.Stderr
	cmd.ExtraFiles = append([]*os.File{jobRequests, jobAnswers}, o.Files...)
	// The terminal's signals go to the parent alone, which decides whether the job is to finish.
	child.Detach(cmd)
	var lastWords bytes.Buffer
	if o.Stderr == nil {
		cmd.Stderr = &lastWords
	}
	err = m.Start(cmd, o.CloneFlags)
	_, _ = jobRequests.Close(), jobAnswers.Close()
	if err != nil {
		return nil, causeOr(ctx, err)
	}
	_, _ = requests.Write(request) // if the job has died, Wait says how
	_, _ = requests.WriteString("\n")
	var got answer
	answerErr := json.NewDecoder(answers).Decode(&got)
	err = cmd.Wait()
	_, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case err != nil && !exited:
		return nil, causeOr(ctx, err)
	case answerErr != nil:
		return nil, causeOr(ctx, fmt.Errorf("the job %q ended with no answer (%v) %.2000s", name, cmd.ProcessState, lastWords.Bytes()))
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

// Dispatch runs a job and exits, if this process was started for one. It comes first in main, and in a TestMain.
func Dispatch() {
	if len(os.Args) != 4 || os.Args[1] != jobArgument {
		return
	}
	result, err := serve(os.Args[2], os.Args[3])
	if failure := json.NewEncoder(inherit(answerFD)).Encode(answer{result, packError(err)}); failure != nil {
		fmt.Fprintln(os.Stderr, errors.Join(err, failure))
		os.Exit(1)
	}
	syscall.Exit(0) // os.Exit would wait a second under the race detector
}

func serve(name, fileCount string) (json.RawMessage, error) {
	if err := Enter(); err != nil {
		return nil, err
	}
	var count int
	if _, err := fmt.Sscan(fileCount, &count); err != nil || jobs[name] == nil {
		return nil, fmt.Errorf("this program has no job %q", name)
	}
	closeOnExec(answerFD)
	for i := range count {
		heldFiles = append(heldFiles, inherit(firstFileFD+i))
	}
	return jobs[name](inherit(requestFD), heldFiles)
}

// heldFiles keeps the collector from closing a lock that the job never looks at.
var heldFiles []*os.File

func inherit(fd int) *os.File {
	closeOnExec(fd)
	return os.NewFile(uintptr(fd), fmt.Sprint("descriptor ", fd))
}
