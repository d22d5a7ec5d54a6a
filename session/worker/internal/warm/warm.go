// Package warm builds the protobuf codecs of a worker's first messages on another processor, while later packages are initialized.
// It imports little, so that it is initialized directly after the packages of those messages.
package warm

import (
	"os"
	"slices"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
)

func init() {
	if !slices.Equal(os.Args[1:], []string{link.WorkerArgument}) {
		return
	}
	go func() {
		for _, m := range []proto.Message{
			new(linkpb.Setup), new(linkpb.Limits), new(linkpb.Allowance), new(linkpb.Commands), new(linkpb.Shell), new(linkpb.Ready),
			new(eipv1.ShellExecParams), new(eipv1.CallContext), new(eipv1.CommandRequest),
			new(eipv1.Command), new(eipv1.ArgvCommand), new(eipv1.Executable),
			new(eipv1.ShellExecResult), new(eipv1.ProcessStatus), new(eipv1.ProcessOutput), new(eipv1.OutputInfo),
		} {
			m.ProtoReflect().ProtoMethods()
		}
	}()
}
