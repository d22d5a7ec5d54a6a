package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/images"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/image/store"
)

func newImageCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "image",
		Short: "Manage the images of the native driver",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newImageListCommand(), newImagePullCommand(), newImagePruneCommand())
	return cmd
}

// onStore runs work with the user's images. A signal ends the command's context, so that the work can clean up.
func onStore(work func(*cobra.Command, *store.Store, []string) error) runner {
	return func(cmd *cobra.Command, args []string) error {
		if runtime.GOOS == "windows" {
			return runInWSL(cmd, args)
		}
		data, err := hostpath.Data()
		if err != nil {
			return err
		}
		mapping, err := userns.Find()
		if err != nil {
			return fmt.Errorf("the native driver cannot keep images here: %w", err)
		}
		signals, ctx := run.CatchSignals(cmd.Context())
		defer signals.Close()
		cmd.SetContext(ctx)
		return work(cmd, images.Open(data, mapping), args)
	}
}

func newImageListCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List the images that have been pulled or built",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onStore(func(cmd *cobra.Command, s *store.Store, _ []string) error {
			entries, failure := s.List()
			if asJSON {
				return cmp.Or(printJSON(cmd.OutOrStdout(), append([]store.Entry{}, entries...)), failure)
			}
			return cmp.Or(printImages(cmd.OutOrStdout(), entries), failure)
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a JSON array")
	return cmd
}

func printImages(out io.Writer, entries []store.Entry) error {
	table := [][]string{{"IMAGE", "ID", "SIZE", "STORED"}}
	for _, entry := range entries {
		table = append(table, []string{joinCell(entry.References), shortID(entry.ID), sizeCell(entry.SizeBytes), timeCell(entry.Stored)})
	}
	return printTable(out, table)
}

func shortID(id string) string { return fmt.Sprintf("%.12s", strings.TrimPrefix(id, "sha256:")) }

func sizeCell(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

func newImagePullCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pull REF...",
		Short: "Get images now, or their newest versions",
		Long: `Get images now, or their newest versions, and print their IDs. Sandboxes keep the image that they were made from.

REF is [REGISTRY/]NAME[:TAG][@DIGEST], oci:DIR[:TAG], docker-archive:FILE[:NAME], docker-daemon:NAME or tar:FILE.`,
		Args: cobra.MinimumNArgs(1),
		RunE: onStore(func(cmd *cobra.Command, s *store.Store, references []string) error {
			config, err := userconfig.Load()
			if err != nil {
				return err
			}
			options := store.Options{Engine: config.Engine, Refresh: true, Progress: func(image string, size int64) store.Meter {
				return newProgress(image, func() int64 { return size })
			}}
			for _, reference := range references {
				if reference == sandbox.HostImage {
					return fmt.Errorf("the image %q is this machine, and needs no pull", reference)
				}
				image, err := s.Get(cmd.Context(), reference, options)
				if err != nil {
					return err
				}
				image.Release()
				if err := printLine(cmd.OutOrStdout(), image.ID); err != nil {
					return err
				}
			}
			return nil
		}),
	}
}

func newImagePruneCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "prune",
		Short:             "Remove the images that no sandbox or checkpoint uses",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: onStore(func(cmd *cobra.Command, s *store.Store, _ []string) error {
			removed, failure := s.Prune(cmd.Context(), func() ([]string, error) { return drivers.ImagesInUse(cmd.Context()) })
			for _, entry := range removed {
				line := fmt.Sprintf("Removed %s (%s) %s", shortID(entry.ID), sizeCell(entry.SizeBytes), strings.Join(entry.References, ", "))
				failure = cmp.Or(failure, printLine(cmd.OutOrStdout(), printable(strings.TrimSpace(line))))
			}
			return failure
		}),
	}
}
