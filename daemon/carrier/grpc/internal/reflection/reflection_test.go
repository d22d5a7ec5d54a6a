package reflection

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	standard "google.golang.org/grpc/reflection"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestAnswersAreThoseOfGRPCsOwnServer(t *testing.T) {
	questions := []*request{
		{Host: "here", MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}},
		{MessageRequest: &reflectionv1.ServerReflectionRequest_FileByFilename{FileByFilename: "no/such.proto"}},
	}
	for _, name := range []string{
		"eip.v1.SessionService.ShellExec", "eip.v1.Limits", "eip.v1.Limits", "google.protobuf.FieldOptions",
		"grpc.reflection.v1alpha.ServerReflection", "no.Such", "",
	} {
		questions = append(questions,
			&request{MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: name}},
			&request{MessageRequest: &reflectionv1.ServerReflectionRequest_AllExtensionNumbersOfType{AllExtensionNumbersOfType: name}},
			&request{MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingExtension{
				FileContainingExtension: &reflectionv1.ExtensionRequest{ContainingType: name, ExtensionNumber: int32(eipv1.E_Rules.TypeDescriptor().Number())},
			}})
	}
	for file := range protoregistry.GlobalFiles.RangeFiles {
		questions = append(questions, &request{MessageRequest: &reflectionv1.ServerReflectionRequest_FileByFilename{FileByFilename: file.Path()}})
	}

	for _, version := range []string{"v1", "v1alpha"} {
		ours, theirs := serve(t, version, Register), serve(t, version, func(s *grpc.Server) { standard.Register(s) })
		for _, question := range questions {
			want, wantFiles := ask(t, theirs, question)
			got, gotFiles := ask(t, ours, question)
			assert.True(t, proto.Equal(want, got), "%s: want %v, got %v", version, want, got)
			assert.True(t, proto.Equal(wantFiles, gotFiles), "%s: the files for %v differ", version, question)
		}
	}
}

func serve(t *testing.T, version string, register func(*grpc.Server)) grpc.ClientStream {
	server := grpc.NewServer()
	healthv1.RegisterHealthServer(server, health.NewServer())
	register(server)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	stream, err := conn.NewStream(t.Context(), &reflectionv1.ServerReflection_ServiceDesc.Streams[0],
		"/grpc.reflection."+version+".ServerReflection/ServerReflectionInfo")
	require.NoError(t, err)
	return stream
}

// ask returns an answer's files apart from it, since equal ones need not have equal bytes.
func ask(t *testing.T, stream grpc.ClientStream, question *request) (*response, *descriptorpb.FileDescriptorSet) {
	answer, files := new(response), new(descriptorpb.FileDescriptorSet)
	require.NoError(t, stream.SendMsg(question))
	require.NoError(t, stream.RecvMsg(answer))
	for _, encoded := range answer.GetFileDescriptorResponse().GetFileDescriptorProto() {
		file := new(descriptorpb.FileDescriptorProto)
		require.NoError(t, proto.Unmarshal(encoded, file))
		files.File = append(files.File, file)
	}
	if list := answer.GetFileDescriptorResponse(); list != nil {
		list.FileDescriptorProto = nil
	}
	return answer, files
}
