// Package reflection serves gRPC's reflection protocol.
//
// gRPC's own server links protodesc, which parses descriptor.proto as the process
// starts. Every worker is this binary, so each Session would wait for that.
package reflection

import (
	"errors"
	"io"
	"maps"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	reflectionv1alpha "google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// Register offers both versions of the protocol, which differ only in name.
func Register(server *grpc.Server) {
	s := service{server: server}
	reflectionv1.RegisterServerReflectionServer(server, s)
	alpha := reflectionv1.ServerReflection_ServiceDesc
	alpha.ServiceName = reflectionv1alpha.ServerReflection_ServiceDesc.ServiceName
	alpha.Metadata = reflectionv1alpha.ServerReflection_ServiceDesc.Metadata
	server.RegisterService(&alpha, s)
}

type (
	request  = reflectionv1.ServerReflectionRequest
	response = reflectionv1.ServerReflectionResponse
)

type service struct {
	reflectionv1.UnimplementedServerReflectionServer
	server *grpc.Server
}

func (s service) ServerReflectionInfo(stream grpc.BidiStreamingServer[request, response]) error {
	sent := sentFiles{}
	for {
		question, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		answer, err := s.answer(question, sent)
		if err != nil {
			answer = failure(err)
		}
		answer.ValidHost, answer.OriginalRequest = question.GetHost(), question
		if err := stream.Send(answer); err != nil {
			return err
		}
	}
}

var errNoQuestion = errors.New("the request asks nothing that this server knows of")

func (s service) answer(question *request, sent sentFiles) (*response, error) {
	switch q := question.GetMessageRequest().(type) {
	case *reflectionv1.ServerReflectionRequest_ListServices:
		return s.listServices(), nil
	case *reflectionv1.ServerReflectionRequest_FileByFilename:
		return sent.fileOf(protoregistry.GlobalFiles.FindFileByPath(q.FileByFilename))
	case *reflectionv1.ServerReflectionRequest_FileContainingSymbol:
		return sent.fileOf(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(q.FileContainingSymbol)))
	case *reflectionv1.ServerReflectionRequest_FileContainingExtension:
		extension, err := protoregistry.GlobalTypes.FindExtensionByNumber(
			protoreflect.FullName(q.FileContainingExtension.GetContainingType()), protoreflect.FieldNumber(q.FileContainingExtension.GetExtensionNumber()))
		if err != nil {
			return nil, err
		}
		return sent.fileOf(extension.TypeDescriptor(), nil)
	case *reflectionv1.ServerReflectionRequest_AllExtensionNumbersOfType:
		return listExtensions(protoreflect.FullName(q.AllExtensionNumbersOfType))
	default:
		return nil, errNoQuestion
	}
}

func failure(err error) *response {
	code := codes.Internal
	switch {
	case errors.Is(err, protoregistry.NotFound):
		code = codes.NotFound
	case errors.Is(err, errNoQuestion):
		code = codes.InvalidArgument
	}
	return &response{MessageResponse: &reflectionv1.ServerReflectionResponse_ErrorResponse{
		ErrorResponse: &reflectionv1.ErrorResponse{ErrorCode: int32(code), ErrorMessage: err.Error()},
	}}
}

func (s service) listServices() *response {
	list := new(reflectionv1.ListServiceResponse)
	for _, name := range slices.Sorted(maps.Keys(s.server.GetServiceInfo())) {
		list.Service = append(list.Service, &reflectionv1.ServiceResponse{Name: name})
	}
	return &response{MessageResponse: &reflectionv1.ServerReflectionResponse_ListServicesResponse{ListServicesResponse: list}}
}

func listExtensions(message protoreflect.FullName) (*response, error) {
	if _, err := protoregistry.GlobalFiles.FindDescriptorByName(message); err != nil {
		return nil, err
	}
	list := &reflectionv1.ExtensionNumberResponse{BaseTypeName: string(message)}
	protoregistry.GlobalTypes.RangeExtensionsByMessage(message, func(extension protoreflect.ExtensionType) bool {
		list.ExtensionNumber = append(list.ExtensionNumber, int32(extension.TypeDescriptor().Number()))
		return true
	})
	slices.Sort(list.ExtensionNumber)
	return &response{MessageResponse: &reflectionv1.ServerReflectionResponse_AllExtensionNumbersResponse{AllExtensionNumbersResponse: list}}, nil
}

// sentFiles are the paths of those that one stream has had.
type sentFiles map[string]bool

// fileOf answers with the file that declares what was found, and those that it needs and the client lacks.
func (sent sentFiles) fileOf(found protoreflect.Descriptor, err error) (*response, error) {
	if err != nil {
		return nil, err
	}
	files := []protoreflect.FileDescriptor{found.ParentFile()}
	sent[files[0].Path()] = true
	list := new(reflectionv1.FileDescriptorResponse)
	for ; len(files) > 0; files = files[1:] {
		encoded, err := encode(files[0])
		if err != nil {
			return nil, err
		}
		list.FileDescriptorProto = append(list.FileDescriptorProto, encoded)
		for i := range files[0].Imports().Len() {
			if needed := files[0].Imports().Get(i); !sent[needed.Path()] {
				sent[needed.Path()] = true
				files = append(files, needed.FileDescriptor)
			}
		}
	}
	return &response{MessageResponse: &reflectionv1.ServerReflectionResponse_FileDescriptorResponse{FileDescriptorResponse: list}}, nil
}
