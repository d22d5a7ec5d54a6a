package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const cpHelp = `Copy files and directories into or out of a sandbox. A path of the sandbox starts with
a colon, and is relative to its working directory unless it is absolute.

As with cp -a, a source goes into DESTINATION if that is a directory, and otherwise takes
its name. DIRECTORY/. stands for what is in DIRECTORY. Modes, times and links are kept,
and no link is followed.`

func newCpCommand() *cobra.Command {
	var box sandbox
	cmd := &cobra.Command{
		Use:   "cp (--via COMMAND | --url URL | --local) [flags] SOURCE... DESTINATION",
		Short: "Copy files into or out of a sandbox",
		Long:  cpHelp,
		Example: `  a13n-sandbox cp --url "$url" ./project/. :/workspace
  a13n-sandbox cp --url "$url" :dist :report.txt .`,
		Args: cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			job, err := parseCopy(args)
			if err != nil {
				return err
			}
			return box.do(cmd.Context(), job.run)
		},
	}
	box.register(cmd)
	return cmd
}

// A copyJob has its paths as they were typed, less the colon.
type copyJob struct {
	sources     []string
	destination string
	inward      bool
}

func parseCopy(args []string) (*copyJob, error) {
	job := &copyJob{inward: strings.HasPrefix(args[len(args)-1], ":")}
	for i, arg := range args {
		name, remote := strings.CutPrefix(arg, ":")
		before, _, hasColon := strings.Cut(arg, ":")
		switch isLast := i == len(args)-1; {
		case arg == "":
			return nil, errors.New("a path is empty")
		case !remote && hasColon && !strings.Contains(before, "/"):
			return nil, fmt.Errorf("%q is ambiguous: write :PATH for the sandbox, or ./%s for a file here", arg, arg)
		case isLast:
			job.destination = name
		case remote == job.inward:
			return nil, errors.New("either the sources or the destination must be in the sandbox: start those paths with a colon")
		default:
			job.sources = append(job.sources, name)
		}
	}
	return job, nil
}

func (j *copyJob) run(ctx context.Context, session *client.Session) error {
	var from, to side = remoteSide{session}, localSide{}
	transfer := session.CopyOut
	if j.inward {
		from, to, transfer = to, from, session.CopyIn
	}
	into := to.isDirectory(ctx, j.destination)
	for _, source := range j.sources {
		// As cp does, a slash lets a new name be given to a directory but not to a file.
		if !into && (len(j.sources) > 1 || strings.HasSuffix(j.destination, "/") && !from.isDirectory(ctx, source)) {
			return fmt.Errorf("the destination %q is not a directory", j.destination)
		}
		if !j.inward && (remoteSide{session}).passesThroughLink(ctx, source) {
			return fmt.Errorf("%q is a link, which is not followed in the sandbox: name the directory that it leads to", source)
		}
		destination := j.destination
		if into {
			destination = to.join(destination, nameOfCopy(source))
		}
		bar := newProgress(source, func() int64 { return from.size(ctx, source) })
		err := transfer(ctx, from.resolve(source), to.resolve(destination), bar.add)
		bar.finish(err)
		if err != nil {
			return fmt.Errorf("copy %q: %w", source, err)
		}
	}
	return nil
}

// nameOfCopy is "." for a source that has no name of its own, and so stands for its contents.
func nameOfCopy(source string) string {
	if name := path.Base(source); name != ".." && name != "/" {
		return name
	}
	return "."
}

// A side is this machine or the sandbox.
type side interface {
	resolve(name string) string
	join(directory, name string) string
	// isDirectory follows links. If it cannot tell, the copy will say why.
	isDirectory(ctx context.Context, name string) bool
	// size estimates the stream's bytes. It is zero if unknown.
	size(ctx context.Context, name string) int64
}

type localSide struct{}

func (localSide) resolve(name string) string { return name }

// join does not clean: "link/." is the directory that the user meant, and "link" is not.
func (localSide) join(directory, name string) string { return directory + "/" + name }

func (localSide) isDirectory(_ context.Context, name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

type remoteSide struct{ *client.Session }

func (r remoteSide) resolve(name string) string {
	return run.Resolve(r.Descriptor().GetWorkingDirectory(), name)
}

func (remoteSide) join(directory, name string) string { return path.Join(directory, name) }

func (r remoteSide) isDirectory(ctx context.Context, name string) bool {
	return r.stat(ctx, name).GetKind() == eipv1.FileKind_DIRECTORY
}

// passesThroughLink reports a name like "link/" or "link/.", of which EIP's clean paths would leave the link itself.
func (r remoteSide) passesThroughLink(ctx context.Context, name string) bool {
	if _, last := path.Split(name); last != "" && last != "." {
		return false
	}
	found, _ := r.FileStat(ctx, &eipv1.FileStatParams{Path: r.resolve(name), FollowSymlinks: new(false)})
	return found.GetInfo().GetKind() == eipv1.FileKind_SYMLINK
}

func (r remoteSide) size(ctx context.Context, name string) int64 {
	return int64(r.stat(ctx, name).GetSizeBytes())
}

func (r remoteSide) stat(ctx context.Context, name string) *eipv1.FileInfo {
	found, _ := r.FileStat(ctx, &eipv1.FileStatParams{Path: r.resolve(name)})
	return found.GetInfo()
}
