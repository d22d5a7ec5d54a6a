package client_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

var (
	ctx     = context.Background()
	session *client.Session
)

func ExampleStart() {
	device, err := client.Start(ctx, exec.Command("docker", "run", "--rm", "-i", "a13n-sandbox:local"), client.Options{})
	if err != nil {
		log.Fatal(err)
	}
	session, err := device.OpenSession(ctx, client.SessionOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(session.Descriptor().GetWorkingDirectory())
	if err := device.Close(); err != nil {
		log.Fatal(err)
	}
}

func ExampleSession_Run() {
	ended, err := session.Run(ctx, client.Argv("sort"), client.Streams{Stdin: strings.NewReader("b\na\n"), Stdout: os.Stdout})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ended.GetStatus().GetPhase(), ended.GetStatus().GetExitCode())
}

func ExampleSession_Upload() {
	destination := &eipv1.FileOpenWriterParams{Path: "/workspace/notes.txt", Mode: eipv1.WriteMode_CREATE}
	_, err := session.Upload(ctx, strings.NewReader("hello\n"), destination)
	if wire.TypeOf(err) == eipv1.ErrorType_CONFLICT {
		fmt.Println("it is already there")
	} else if err != nil {
		log.Fatal(err)
	}
}

// A call with an operation ID of its own runs once, however often it is sent.
func ExampleSession_retry() {
	params := &eipv1.ShellExecParams{
		Context: &eipv1.CallContext{OperationId: "count-once"},
		Request: client.Shell("default", "echo hit >> tally"),
	}
	for range 2 {
		if _, err := session.ShellExec(ctx, params); err != nil {
			log.Fatal(err)
		}
	}
}
