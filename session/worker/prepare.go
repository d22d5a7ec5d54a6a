package worker

import (
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// prepareForCommands builds the codecs that the first command would otherwise wait for.
func prepareForCommands() {
	for _, m := range []proto.Message{
		new(eipv1.ShellExecParams), new(eipv1.CallContext), new(eipv1.CommandRequest),
		new(eipv1.Command), new(eipv1.ArgvCommand), new(eipv1.Executable),
		new(eipv1.ShellExecResult), new(eipv1.ProcessStatus), new(eipv1.ProcessOutput), new(eipv1.OutputInfo),
	} {
		m.ProtoReflect().ProtoMethods()
	}
}
