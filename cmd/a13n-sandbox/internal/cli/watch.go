package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const watchHelp = `Print the changes below a path of a sandbox, which is its working directory by default,
until Ctrl-C or the path is gone.

Each line is created, modified or removed, and a path; a directory's ends in a slash.
A line that starts with overflow means that changes were lost: read the tree again.`

func newWatchCommand() *cobra.Command {
	var (
		place  sessionTarget
		asJSON bool
		params = &eipv1.WatchOpenParams{Recursive: new(true)}
	)
	cmd := &cobra.Command{
		Use:               "watch (NAME | --via COMMAND | --url URL | --local) [flags] [PATH]",
		Short:             "Print the changes to a sandbox's files",
		Long:              watchHelp,
		Example:           `  a13n-sandbox watch box --ignore node_modules/ --ignore '*.tmp' src`,
		ValidArgsFunction: completeName,
		RunE: func(cmd *cobra.Command, args []string) error {
			if args = place.TakeName(args); len(args) > 1 {
				return errors.New("watch takes one path")
			}
			return place.do(cmd.Context(), func(ctx context.Context, session *client.Session) error {
				params.Path = sandbox.Resolve(session.Descriptor().GetWorkingDirectory(), strings.Join(args, ""))
				watcher, err := session.Watch(ctx, params)
				if err != nil {
					return err
				}
				defer watcher.Close()
				cmd.PrintErrf("a13n-sandbox: watching %s\n", printable(params.GetPath()))
				return printChanges(cmd.OutOrStdout(), watcher, asJSON)
			})
		},
	}
	place.register(cmd)
	cmd.Flags().StringArrayVar(&params.Ignore, "ignore", nil, "leave out what this `pattern` matches, as in a .gitignore file")
	cmd.Flags().BoolVar(params.Recursive, "recursive", true, "watch subdirectories too")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON lines")
	return cmd
}

func printChanges(out io.Writer, watcher *client.Watcher, asJSON bool) error {
	for {
		event, err := watcher.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		line := describeChange(event)
		if asJSON {
			line = escapeControls(wire.AppendJSON(nil, wire.Newest, event))
		}
		if err := printLine(out, line); err != nil {
			return err
		}
	}
}

// escapeControls spells out those that JSON may leave bare, and that a terminal would obey.
func escapeControls(json []byte) string {
	var line []byte
	for _, r := range string(json) {
		if unicode.IsControl(r) {
			line = fmt.Appendf(line, `\u%04x`, r)
		} else {
			line = utf8.AppendRune(line, r)
		}
	}
	return string(line)
}

func describeChange(event *eipv1.WatchEvent) string {
	name := event.GetPath()
	if event.GetDirectory() {
		name = strings.TrimSuffix(name, "/") + "/"
	}
	return fmt.Sprintf("%-8s %s", strings.ToLower(event.GetChange().String()), printable(name))
}
