package anomalyreceiver

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"oddtrace.invalid/anomaly/internal/core"
)

type otlpReceiver struct {
	set       receiver.Settings
	protocols Protocols
	sampler   *core.Core

	grpcServer *grpc.Server
	httpServer *http.Server
	serving    sync.WaitGroup
}

func (r *otlpReceiver) Start(ctx context.Context, host component.Host) error {
	err := r.sampler.Start(ctx, host)
	if err == nil && r.protocols.GRPC.HasValue() {
		err = r.startGRPC(ctx, host)
	}
	if err == nil && r.protocols.HTTP.HasValue() {
		err = r.startHTTP(ctx, host)
	}
	if err != nil {
		return errors.Join(err, r.Shutdown(ctx))
	}
	return nil
}

func (r *otlpReceiver) startGRPC(ctx context.Context, host component.Host) error {
	cfg := r.protocols.GRPC.Get()
	intake, err := r.newIntake("grpc")
	if err != nil {
		return err
	}
	if r.grpcServer, err = cfg.ToServer(ctx, host.GetExtensions(), r.set.TelemetrySettings, grpcOptions()...); err != nil {
		return err
	}
	r.grpcServer.RegisterService(traceService(intake), nil)
	listener, err := cfg.NetAddr.Listen(ctx)
	if err != nil {
		return err
	}
	r.serve(host, "Starting GRPC server", listener, r.grpcServer.Serve)
	return nil
}

func (r *otlpReceiver) startHTTP(ctx context.Context, host component.Host) error {
	cfg := r.protocols.HTTP.Get()
	intake, err := r.newIntake("http")
	if err != nil {
		return err
	}
	handler := &httpHandler{path: string(cfg.TracesURLPath), intake: intake}
	r.httpServer, err = cfg.ServerConfig.ToServer(ctx, host.GetExtensions(), r.set.TelemetrySettings, handler, confighttp.WithErrorHandler(writeError))
	if err != nil {
		return err
	}
	listener, err := cfg.ServerConfig.ToListener(ctx)
	if err != nil {
		return err
	}
	r.serve(host, "Starting HTTP server", listener, r.httpServer.Serve)
	return nil
}

func (r *otlpReceiver) serve(host component.Host, announcement string, listener net.Listener, serve func(net.Listener) error) {
	r.set.Logger.Info(announcement, zap.Stringer("endpoint", listener.Addr()))
	r.serving.Go(func() {
		err := serve(listener)
		if err != nil && !errors.Is(err, grpc.ErrServerStopped) && !errors.Is(err, http.ErrServerClosed) {
			componentstatus.ReportStatus(host, componentstatus.NewFatalErrorEvent(err))
		}
	})
}

// Shutdown lets requests in progress reach the engine before it closes.
func (r *otlpReceiver) Shutdown(ctx context.Context) error {
	var err error
	if r.httpServer != nil {
		err = r.httpServer.Shutdown(ctx)
	}
	if r.grpcServer != nil {
		r.grpcServer.GracefulStop()
	}
	r.serving.Wait()
	return errors.Join(err, r.sampler.Shutdown(ctx))
}

// intake hands one transport's requests to the engine, and counts them in the
// standard receiver metrics.
type intake struct {
	sampler *core.Core
	report  *receiverhelper.ObsReport
}

func (r *otlpReceiver) newIntake(transport string) (*intake, error) {
	report, err := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{
		ReceiverID:             r.set.ID,
		Transport:              transport,
		ReceiverCreateSettings: r.set,
	})
	return &intake{sampler: r.sampler, report: report}, err
}

func (in *intake) admitEncoded(ctx context.Context, otlp []byte) error {
	ctx = in.report.StartTracesOp(ctx)
	spans, err := in.sampler.ConsumeOTLP(ctx, otlp)
	in.report.EndTracesOp(ctx, "protobuf", spans, err)
	return err
}

func (in *intake) admitDecoded(ctx context.Context, td ptrace.Traces) error {
	ctx = in.report.StartTracesOp(ctx)
	spans := td.SpanCount()
	err := in.sampler.ConsumeTraces(ctx, td)
	in.report.EndTracesOp(ctx, "json", spans, err)
	return err
}
