// Example starts a daemon in temporary directories, runs a command in it, and
// sends a file there and back:
//
//	go run ./proto/client/example bin/a13n-envd
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: example PATH-TO-A13N-ENVD")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "example:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, envd string) (err error) {
	workspace, err := os.MkdirTemp("", "a13n-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(workspace)

	cmd := exec.CommandContext(ctx, envd)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"),
		"A13N_ENVD_FULL_CONTROL=true",
		"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + workspace,
		"A13N_ENVD_RUNTIME_DIR=" + filepath.Join(workspace, ".run"),
		"A13N_ENVD_STATE_DIR=" + filepath.Join(workspace, ".state"),
	}
	device, err := client.Start(ctx, cmd, client.Options{})
	if err != nil {
		return err
	}
	// The daemon ends its Sessions as it exits.
	defer func() { err = errors.Join(err, device.Close()) }()
	fmt.Printf("connected to %s %s over EIP %s\n", device.Server().GetName(), device.Server().GetVersion(), device.Dialect().ProtocolVersion())

	session, err := device.OpenSession(ctx, client.SessionOptions{})
	if err != nil {
		return err
	}
	return shout(ctx, session, "hello from the sandbox\n")
}

// shout uploads text, has a command put it in upper case, and downloads that.
func shout(ctx context.Context, session *client.Session, text string) error {
	directory := session.Descriptor().GetWorkingDirectory()

	uploaded, err := session.Upload(ctx, strings.NewReader(text),
		&eipv1.FileOpenWriterParams{Path: path.Join(directory, "quiet.txt"), Mode: eipv1.WriteMode_CREATE})
	if err != nil {
		return err
	}
	fmt.Printf("uploaded quiet.txt (%d bytes)\n", uploaded.GetSizeBytes())

	const script = "tr a-z A-Z < quiet.txt > loud.txt && ls"
	fmt.Println("$", script)
	ended, err := session.Run(ctx, client.Shell("default", script), client.Streams{Stdout: os.Stdout, Stderr: os.Stderr})
	if err != nil {
		return err
	}
	if status := ended.GetStatus(); status.GetPhase() != eipv1.Phase_EXITED || status.GetExitCode() != 0 {
		return fmt.Errorf("the command failed: %v", status)
	}

	fmt.Print("downloaded loud.txt: ")
	_, err = session.Download(ctx, os.Stdout, &eipv1.FileOpenReaderParams{Path: path.Join(directory, "loud.txt")})
	return err
}
