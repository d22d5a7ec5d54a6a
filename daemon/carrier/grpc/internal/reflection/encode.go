package reflection

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// encode returns file as a FileDescriptorProto. Any generated message has that of its own file.
func encode(file protoreflect.FileDescriptor) ([]byte, error) {
	if file.Messages().Len() == 0 {
		return encodeServices(file)
	}
	first, err := protoregistry.GlobalTypes.FindMessageByName(file.Messages().Get(0).FullName())
	if err != nil {
		return nil, err
	}
	generated, ok := first.Zero().Interface().(interface{ Descriptor() ([]byte, []int) })
	if !ok {
		return nil, fmt.Errorf("the code for %s keeps no descriptor", file.Path())
	}
	compressed, _ := generated.Descriptor()
	encoded, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(encoded)
}

// encodeServices encodes a file that declares nothing else.
func encodeServices(file protoreflect.FileDescriptor) ([]byte, error) {
	if file.Syntax() != protoreflect.Editions || file.Enums().Len()+file.Extensions().Len() > 0 {
		return nil, fmt.Errorf("%s cannot be described until it has a message", file.Path())
	}
	described := &descriptorpb.FileDescriptorProto{
		Name:    new(file.Path()),
		Package: new(string(file.Package())),
		Syntax:  new(file.Syntax().String()),
		Edition: descriptorpb.Edition_EDITION_2023.Enum(),
		Options: optionsOf[*descriptorpb.FileOptions](file),
	}
	for i := range file.Imports().Len() {
		described.Dependency = append(described.Dependency, file.Imports().Get(i).Path())
	}
	for i := range file.Services().Len() {
		described.Service = append(described.Service, describeService(file.Services().Get(i)))
	}
	return proto.Marshal(described)
}

func describeService(service protoreflect.ServiceDescriptor) *descriptorpb.ServiceDescriptorProto {
	described := &descriptorpb.ServiceDescriptorProto{
		Name:    new(string(service.Name())),
		Options: optionsOf[*descriptorpb.ServiceOptions](service),
	}
	for i := range service.Methods().Len() {
		method := service.Methods().Get(i)
		described.Method = append(described.Method, &descriptorpb.MethodDescriptorProto{
			Name:            new(string(method.Name())),
			InputType:       new("." + string(method.Input().FullName())),
			OutputType:      new("." + string(method.Output().FullName())),
			ClientStreaming: flag(method.IsStreamingClient()),
			ServerStreaming: flag(method.IsStreamingServer()),
			Options:         optionsOf[*descriptorpb.MethodOptions](method),
		})
	}
	return described
}

func optionsOf[Options proto.Message](declaration protoreflect.Descriptor) Options {
	options, _ := declaration.Options().(Options)
	return options
}

// flag leaves false unset, as the compiler does.
func flag(set bool) *bool {
	if !set {
		return nil
	}
	return &set
}
