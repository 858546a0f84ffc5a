package harness

import (
	"context"
	"net"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	_ "google.golang.org/grpc/encoding/gzip" // The Collector's exporter compresses by default.
	"google.golang.org/grpc/status"
)

// Backend is an OTLP/gRPC server with default limits, standing in for a trace store.
type Backend struct {
	ptraceotlp.UnimplementedGRPCServer
	Address string
	Down    atomic.Bool // while set, every request gets a retryable error

	server  *grpc.Server
	spans   atomic.Int64
	mutex   sync.Mutex
	consume func(ptrace.Traces)
}

// StartBackend hands each request to consume, one at a time. With nil it only counts spans.
func StartBackend(consume func(ptrace.Traces)) (*Backend, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b := &Backend{Address: listener.Addr().String(), server: grpc.NewServer(), consume: consume}
	ptraceotlp.RegisterGRPCServer(b.server, b)
	go func() { _ = b.server.Serve(listener) }()
	return b, nil
}

// Export implements the OTLP trace service.
func (b *Backend) Export(_ context.Context, request ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	if b.Down.Load() {
		return ptraceotlp.NewExportResponse(), status.Error(codes.Unavailable, "the back end is down")
	}
	b.mutex.Lock()
	defer b.mutex.Unlock()
	if b.consume != nil {
		b.consume(request.Traces())
	}
	b.spans.Add(int64(request.Traces().SpanCount()))
	return ptraceotlp.NewExportResponse(), nil
}

// Spans is the number received so far.
func (b *Backend) Spans() int { return int(b.spans.Load()) }

// Stop returns after the last call of consume.
func (b *Backend) Stop() { b.server.GracefulStop() }

// Client sends requests once each, so that the caller sees every refusal.
type Client struct{ *grpc.ClientConn }

// Dial prepares a client for an OTLP/gRPC address.
func Dial(address string) (Client, error) {
	connection, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	return Client{connection}, err
}

// Send exports one request.
func (c Client) Send(ctx context.Context, traces ptrace.Traces) error {
	request := ptraceotlp.NewExportRequestFromTraces(traces)
	_, err := ptraceotlp.NewGRPCClient(c.ClientConn).Export(ctx, request, grpc.WaitForReady(true))
	return err
}

// Retryable reports whether an error of Send asks the sender to try again later.
func Retryable(err error) bool { return status.Code(err) == codes.Unavailable }
