package fleet

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// stepScript has what the steps do as root. Its first argument names the part.
//
//go:embed steps.sh
var stepScript string

func (f *Fleet) checkStep(owner string, step Step) error {
	count := len(step.Arguments)
	fits, isKnown := map[string]bool{
		"RUN": count == 1 || count == 2, "COPY": count >= 2 && count <= 4, "ENV": count%2 == 0, "WORKDIR": count == 1, "USER": count == 1,
	}[step.Kind]
	switch {
	case !isKnown:
		return fmt.Errorf("%.32q is none of RUN, COPY, ENV, WORKDIR and USER", step.Kind)
	case !fits:
		return fmt.Errorf("%s cannot have %d arguments", step.Kind, count)
	case step.Kind == "COPY" && !f.Uploads.Has(owner, step.Files):
		return errors.New("the files of COPY have not been uploaded")
	default:
		return nil
	}
}

// argument returns "" for one that was left out.
func (s Step) argument(i int) string {
	if i < len(s.Arguments) {
		return s.Arguments[i]
	}
	return ""
}

// summary has no variable's value.
func (s Step) summary() string {
	if s.Kind != "ENV" {
		return strings.TrimSpace(strings.Join(s.Arguments, " "))
	}
	var names []string
	for i := 0; i < len(s.Arguments); i += 2 {
		names = append(names, s.Arguments[i])
	}
	return strings.Join(names, " ")
}

// prepare gives a fresh root the account that the SDKs assume, where it can have more than one.
func (w *workshop) prepare(ctx context.Context) error {
	if err := keepPath(ctx, w.link.Connection); err != nil {
		return err
	} else if err := w.asRoot(ctx, "account", buildUser); err != nil {
		return err
	}
	if _, err := w.link.As(ctx, buildUser); err == nil {
		w.defaults.User = buildUser
	}
	return nil
}

func (w *workshop) take(ctx context.Context, step Step) error {
	switch step.Kind {
	case "RUN":
		return w.run(ctx, cmp.Or(step.argument(1), w.defaults.User), client.Argv("/bin/bash", "-l", "-c", step.Arguments[0]))
	case "COPY":
		return w.copyIn(ctx, step)
	case "ENV":
		return w.setVariables(ctx, step.Arguments)
	case "WORKDIR":
		directory, err := w.resolve(ctx, step.Arguments[0])
		if err == nil {
			err = w.asRoot(ctx, "directory", directory, w.owner())
		}
		w.defaults.Directory = directory
		return err
	default:
		w.defaults.User = step.Arguments[0]
		return w.asRoot(ctx, "account", w.defaults.User)
	}
}

func (w *workshop) owner() string { return cmp.Or(w.defaults.User, "0") }

// resolve starts a relative path where commands start.
func (w *workshop) resolve(ctx context.Context, name string) (string, error) {
	directory := cmp.Or(w.defaults.Directory, w.link.Session.Descriptor().GetWorkingDirectory())
	if w.defaults.Directory == "" && directory == sandbox.Workspace {
		session, err := w.link.As(ctx, w.defaults.User)
		if err != nil {
			return "", err
		}
		used, err := session.ProcessUsage(ctx, new(eipv1.ProcessUsageParams))
		if directory = path.Join("/", used.GetHome()); err != nil {
			return "", err
		}
	}
	return sandbox.Resolve(directory, name), nil
}

func (w *workshop) asRoot(ctx context.Context, arguments ...string) error {
	request := client.Argv("/bin/sh", append([]string{"-c", stepScript, "step"}, arguments...)...)
	request.Cwd = "/"
	return w.run(ctx, "root", request)
}

// run logs what the command prints.
func (w *workshop) run(ctx context.Context, user string, request *eipv1.CommandRequest) error {
	out := &lineWriter{each: w.log}
	defer out.flush()
	return w.runTo(ctx, user, request, client.Streams{Stdout: out, Stderr: out})
}

func (w *workshop) runTo(ctx context.Context, user string, request *eipv1.CommandRequest, streams client.Streams) error {
	session, err := w.link.As(ctx, user)
	if err == nil && request.GetCwd() == "" {
		request.Cwd, err = w.resolve(ctx, ".")
	}
	if err != nil {
		return err
	}
	request.Environment = &eipv1.CommandEnvironment{Set: w.defaults.Environment(w.box.Name)}
	ended, err := session.Run(ctx, request, streams)
	switch status := ended.GetStatus(); {
	case err != nil:
		return err
	case status.GetTerminationReason() != eipv1.TerminationReason_EXIT:
		return fmt.Errorf("the command was killed by signal %d", status.GetSignalNumber())
	case status.GetExitCode() != 0:
		return fmt.Errorf("the command has ended with exit status %d", status.GetExitCode())
	default:
		return nil
	}
}

// setVariables fills in $NAME as a Dockerfile would, with the values from before the step.
func (w *workshop) setVariables(ctx context.Context, pairs []string) error {
	session, err := w.link.As(ctx, w.defaults.User)
	if err != nil {
		return err
	}
	request := client.Argv("cat", "/proc/self/environ")
	request.Environment = &eipv1.CommandEnvironment{Set: w.defaults.Variables}
	listed, err := session.ShellExec(ctx, &eipv1.ShellExecParams{Request: request})
	if err != nil {
		return err
	}
	before, set := map[string]string{}, map[string]string{}
	for entry := range strings.SplitSeq(string(listed.GetOutput().GetStdout().GetPreview()), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		before[name] = value
	}
	for i := 0; i < len(pairs); i += 2 {
		set[pairs[i]] = expand(pairs[i+1], before)
	}
	w.defaults = Defaults{Variables: set}.over(w.defaults)
	return nil
}

// expand takes $NAME, ${NAME}, ${NAME:-FALLBACK}, and \$ for a plain dollar sign.
func expand(text string, variables map[string]string) string {
	pieces := strings.Split(text, `\$`)
	for i, piece := range pieces {
		pieces[i] = os.Expand(piece, func(name string) string {
			name, fallback, _ := strings.Cut(name, ":-")
			return cmp.Or(variables[name], fallback)
		})
	}
	return strings.Join(pieces, "$")
}

// copyIn has the arguments SOURCE, DESTINATION, OWNER and MODE. The upload has what SOURCE matches, under the paths that it had.
func (w *workshop) copyIn(ctx context.Context, step Step) error {
	destination, err := w.resolve(ctx, step.Arguments[1])
	if err != nil {
		return err
	} else if written := step.Arguments[1]; strings.HasSuffix(written, "/") || path.Base(written) == "." {
		destination += "/"
	}
	source := step.Arguments[0]
	if wild := strings.IndexAny(source, "*?[{"); wild >= 0 {
		source, _ = path.Split(source[:wild])
	}
	root, err := w.link.As(ctx, "root")
	if err != nil {
		return err
	}
	upload, err := w.fleet.Uploads.Open(w.Owner, step.Files)
	if err != nil {
		return err
	}
	defer upload.Close()
	archive, _, err := store.Decompress(upload)
	if err != nil {
		return err
	}
	defer archive.Close()
	stage := "/.a13n-copy-" + sandbox.RandomWord()
	opened, err := root.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: stage})
	if err != nil {
		return err
	}
	stream := root.WriteStream(ctx, opened.GetStream())
	_, err = io.Copy(stream, io.LimitReader(archive, maxUnpackedBytes))
	if err = cmp.Or(stream.Close(), err); err != nil {
		return fmt.Errorf("the upload cannot be unpacked: %w", err)
	}
	return w.asRoot(ctx, "copy", stage, path.Join(stage, path.Clean("/"+source)), destination, cmp.Or(step.argument(2), w.owner()), step.argument(3))
}

func (w *workshop) writeStartScript(ctx context.Context) error {
	start, readyWhen := w.recipe.Start, w.recipe.ReadyWhen
	if start == "" && readyWhen == "" {
		return nil
	}
	directory, err := w.resolve(ctx, ".")
	if err != nil {
		return err
	}
	word := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	return w.asRoot(ctx, "script", startScript, fmt.Sprintf(`#!/bin/bash
cd %s || exit
log=/tmp/start-$UID.log
bash -l -c %s >"$log" 2>&1 </dev/null &
started=$!
until bash -l -c %s >/dev/null 2>&1; do
  if ! kill -0 "$started" 2>/dev/null && ! wait "$started"; then
    tail -n 20 "$log" >&2
    exit 1
  fi
  sleep 0.1
done
`, word(directory), word(start), word(readyWhen)))
}

// A lineWriter hands on each line, or each part of one that is too long for a log.
type lineWriter struct {
	each    func(string)
	pending []byte
}

func (w *lineWriter) Write(p []byte) (int, error) {
	for line := range bytes.Lines(p) {
		if w.pending = append(w.pending, line...); bytes.HasSuffix(line, []byte("\n")) || len(w.pending) >= maxLogLineBytes {
			w.flush()
		}
	}
	return len(p), nil
}

func (w *lineWriter) flush() {
	if line := strings.TrimSpace(string(w.pending)); line != "" {
		w.each(line)
	}
	w.pending = w.pending[:0]
}
