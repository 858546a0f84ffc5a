package anomalyreceiver

import (
	"bytes"
	"context"
	"runtime"

	"go.opentelemetry.io/collector/config/configgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

const (
	serviceName = "opentelemetry.proto.collector.trace.v1.TraceService"
	methodName  = "Export"

	// Fixed windows spare each request the ping with which gRPC would size them.
	// They are within the 16 MiB that it would grow them to.
	streamWindow     = 4 << 20
	connectionWindow = 16 << 20
)

func grpcOptions() []configgrpc.ToServerOption {
	return []configgrpc.ToServerOption{
		configgrpc.WithGrpcServerOption(grpc.StaticStreamWindowSize(streamWindow)),
		configgrpc.WithGrpcServerOption(grpc.StaticConnWindowSize(connectionWindow)),
		// A new goroutine for each request would grow its stack each time. When all are busy, gRPC adds more.
		configgrpc.WithGrpcServerOption(grpc.NumStreamWorkers(uint32(runtime.GOMAXPROCS(0)))),
		configgrpc.WithGrpcServerOption(experimental.BufferPool(new(framePool))),
		configgrpc.WithGrpcServerOption(grpc.ForceServerCodecV2(rawCodec{encoding.GetCodecV2(proto.Name)})),
	}
}

// rawCodec joins a request's frames into a buffer and parses nothing. It runs
// before authentication, so nothing may reach the engine from here.
type rawCodec struct{ encoding.CodecV2 }

func (c rawCodec) Unmarshal(frames mem.BufferSlice, message any) error {
	request, ok := message.(*bytes.Buffer)
	if !ok {
		return c.CodecV2.Unmarshal(frames, message)
	}
	request.Grow(frames.Len())
	for _, frame := range frames {
		request.Write(frame.ReadOnlyData())
	}
	return nil
}

func traceService(in *intake) *grpc.ServiceDesc {
	info := &grpc.UnaryServerInfo{Server: in, FullMethod: "/" + serviceName + "/" + methodName}
	admit := func(ctx context.Context, request any) (any, error) {
		if err := in.admitEncoded(ctx, request.(*bytes.Buffer).Bytes()); err != nil {
			return nil, status.Convert(err).Err()
		}
		return new(emptypb.Empty), nil // On the wire, an ExportTraceServiceResponse of full success.
	}
	// configgrpc always installs an interceptor, for client metadata and authentication.
	export := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		request := borrowBuffer()
		defer returnBuffer(request)
		if err := decode(request); err != nil {
			return nil, err
		}
		return intercept(ctx, request, info, admit)
	}
	return &grpc.ServiceDesc{
		ServiceName: serviceName,
		Methods:     []grpc.MethodDesc{{MethodName: methodName, Handler: export}},
	}
}
