package mcpserver

import (
	"cmp"
	"fmt"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/job"
	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const defaultOutputBytes = 16 << 10

type runOutput struct {
	State      string   `json:"state" enum:"planned running exited killed timed_out lost launched" jsonschema:"killed is by a signal. lost means that the end of the command could not be seen, and launched the same in Windows Sandbox"`
	ExitCode   *int     `json:"exit_code,omitempty" jsonschema:"As a shell has it: 128 plus the signal if killed, and 124 if timed out"`
	Stdout     string   `json:"stdout"`
	Stderr     string   `json:"stderr"`
	Job        string   `json:"job,omitempty" jsonschema:"Present if there is or may be more to read"`
	StdoutPart *part    `json:"stdout_part,omitempty" jsonschema:"Present with job: where stdout lies in the whole stream"`
	StderrPart *part    `json:"stderr_part,omitempty" jsonschema:"The same for stderr"`
	DurationMs int64    `json:"duration_ms"`
	Route      string   `json:"route,omitempty" jsonschema:"The property whose route was taken, unless the command ran in a named sandbox"`
	Plan       string   `json:"plan,omitempty"`
	Notes      []string `json:"notes,omitempty"`
	windowInfo
}

type part struct {
	Offset     int64 `json:"offset"`
	NextOffset int64 `json:"next_offset"`
	TotalBytes int64 `json:"total_bytes" jsonschema:"What the command has written so far"`
	Omitted    *span `json:"omitted,omitempty" jsonschema:"Left out of the middle. Read it with job, stream and offset"`
	Lost       *span `json:"lost,omitempty" jsonschema:"The part of omitted that is past what this server keeps"`
}

type span struct {
	Offset int64 `json:"offset"`
	Bytes  int64 `json:"bytes"`
}

func spanOf(s job.Span) *span {
	if s.Bytes == 0 {
		return nil
	}
	return &span{s.Offset, s.Bytes}
}

func (o runOutput) read() (_ string, failed bool) {
	body, status := o.Plan+o.Stdout, strings.ReplaceAll(o.State, "_", " ")
	if o.Stderr != "" {
		body = withNotes(body, "stderr") + o.Stderr
	}
	if o.ExitCode != nil {
		status += fmt.Sprint(", code ", *o.ExitCode)
	}
	if o.Route != "" {
		status += ", in a fresh boundary for " + o.Route
	}
	if o.Launched {
		status += fmt.Sprintf(", launched, outcome %s, cleanup_path %q", o.Outcome, o.CleanupPath)
	}
	if o.Job != "" {
		status += fmt.Sprintf(`, "job": %q`, o.Job)
	}
	return withNotes(withNotes(body, status), o.Notes...), o.State == "lost"
}

// A view says what to show of a job's output.
type view struct {
	Stream   string   `json:"stream,omitempty" enum:"stdout stderr" jsonschema:"With job: read this stream from offset, with nothing left out. Default stdout, if there is an offset"`
	Offset   *int64   `json:"offset,omitempty" min:"0" jsonschema:"With job: the byte to read from"`
	MaxBytes int64    `json:"max_bytes,omitempty" min:"16" max:"1048576" jsonschema:"Return at most this much of each stream. Default 16384"`
	Encoding encoding `json:"encoding,omitempty" enum:"text base64" jsonschema:"Of the output. Default text, in which a byte that is not UTF-8 shows as \\xNN. base64 is exact, and has only the start of what does not fit"`
}

func (v view) isPage() bool { return v.Stream != "" || v.Offset != nil }

func (v view) excerpt(name string, output *job.Output) (job.Excerpt, error) {
	budget := cmp.Or(v.MaxBytes, defaultOutputBytes)
	switch {
	case !v.isPage():
		return output.News(budget)
	case name == cmp.Or(v.Stream, "stdout"):
		return output.Page(*cmp.Or(v.Offset, new(int64)), budget)
	default:
		return job.Excerpt{}, nil
	}
}

// report tells how a command stands, or returns why it did not start. whole says that nothing is left to read.
func report(j *job.Job, v view) (out runOutput, whole bool, err error) {
	// First, so that no output can come between its reading and the news of the end.
	ending, ended := j.Ending()
	out = runOutput{State: "running", Job: j.ID, Route: j.Property, DurationMs: ending.Took.Milliseconds()}
	switch window, isWindow := j.Process().(*route.Window); {
	case isWindow:
		out.setWindow(window, ended)
	case !ended:
	case j.Started():
		out.setEnding(ending)
	case j.Stopped():
		out.State = "killed"
		out.note("the job was stopped while its command was waiting to start")
	default:
		return runOutput{}, false, ending.Err
	}
	said := len(out.Notes)
	if out.Stdout, out.StdoutPart, err = out.show(v, "stdout", j.Stdout); err != nil {
		return out, false, err
	}
	out.Stderr, out.StderrPart, err = out.show(v, "stderr", j.Stderr)
	return out, ended && len(out.Notes) == said, err
}

// show adds a note wherever the text that it returns is not all, or not exact.
func (o *runOutput) show(v view, name string, output *job.Output) (string, *part, error) {
	e, err := v.excerpt(name, output)
	if err != nil {
		return "", nil, fmt.Errorf("read %s: %w", name, err)
	}
	if v.Encoding == "base64" && e.Omitted.Bytes > 0 { // which has no way to mark a gap
		if !v.isPage() { // the next page starts with the tail
			e.Omitted.Bytes += int64(len(e.Tail))
		}
		e.Tail, e.More = nil, true
	}
	call := func(offset int64) string {
		return fmt.Sprintf(`"job": %q, "stream": %q, "offset": %d`, o.Job, name, offset)
	}
	head, headEscaped := v.Encoding.encode(e.Head)
	tail, tailEscaped := v.Encoding.encode(e.Tail)
	p := &part{e.Offset, e.End(), output.Size(), spanOf(e.Omitted), spanOf(e.Lost)}

	if p.Omitted != nil && v.Encoding != "base64" {
		head += fmt.Sprintf("\n[... %d bytes left out ...]\n", e.Omitted.Bytes)
	}
	if p.Omitted != nil && !v.isPage() {
		o.note("%d bytes of %s are left out: read them with %s", e.Omitted.Bytes, name, call(e.Omitted.Offset))
	}
	if p.Lost != nil {
		o.note("%s outgrew what this server keeps, so %d bytes from offset %d are lost for good: send so much to a file", name, e.Lost.Bytes, e.Lost.Offset)
	}
	if v.isPage() && e.More && p.NextOffset < p.TotalBytes {
		o.note("%s has %d bytes: read on with %s", name, p.TotalBytes, call(p.NextOffset))
	}
	if headEscaped || tailEscaped {
		o.note(`bytes of %s that are not UTF-8 show as \xNN: for the exact ones, read with %s, "encoding": "base64"`, name, call(e.Offset))
	}
	return head + tail, p, nil
}

func (o *runOutput) note(format string, args ...any) {
	o.Notes = append(o.Notes, fmt.Sprintf(format, args...))
}

func (o *runOutput) setEnding(ending job.Ending) {
	status := ending.Info.GetStatus()
	switch reason := status.GetTerminationReason(); {
	case ending.Info == nil:
		o.State = "lost"
		o.note("the command's end was not seen, as when its sandbox is stopped, reset, rolled back or deleted; it was not run again")
	case reason == eipv1.TerminationReason_EXIT:
		o.State, o.ExitCode = "exited", new(int(status.GetExitCode()))
	case reason == eipv1.TerminationReason_TIMEOUT:
		o.State, o.ExitCode = "timed_out", new(exit.TimedOut)
		o.note("the command was killed at its timeout: raise timeout_seconds, or run it in the background")
	case reason == eipv1.TerminationReason_SIGNAL:
		o.State, o.ExitCode = "killed", new(exit.SignalBase+int(status.GetSignalNumber()))
	default:
		o.State = "lost"
		o.note("the daemon gave the command up: %s", strings.ToLower(reason.String()))
	}
	if ending.Err != nil { // which, after an end that was seen, is one of tidying up
		o.note("%v", ending.Err)
	}
	if limit := status.GetLimit(); o.State == "killed" && limit != eipv1.Limit_UNSPECIFIED {
		o.note("the command reached its limit on %s", strings.ReplaceAll(strings.ToLower(limit.String()), "_", " "))
	}
	if output := ending.Info.GetOutput(); heldOpen(output.GetStdout()) || heldOpen(output.GetStderr()) {
		o.note("a process that the command left behind still holds its output, and what that prints is not collected: use background instead")
	}
}

func heldOpen(output *eipv1.OutputInfo) bool {
	return output.GetProducerComplete() && !output.GetContentComplete() && output.GetFirstOffset() == 0
}
