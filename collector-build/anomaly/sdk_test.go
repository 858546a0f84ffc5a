package anomaly_test

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// Each SDK sends a healthy and a failed request, both with one child span.
func assertOnlyTheFailedRequestIsKept(t *testing.T, in *instance) {
	require.Equal(t, 4, in.collect().sum("otelcol_receiver_accepted_spans"))
	in.stop()
	keptBy := map[string]any{}
	for _, span := range in.kept.spans() {
		keptBy[span.Name()] = attributeOf(span, "anomaly.kept_by")
	}
	assert.Equal(t, map[string]any{"failed": "error", "query": nil}, keptBy)
	assert.Len(t, in.kept.spans(), 2)
}

func TestTheGoSDKCanSendToTheReceiver(t *testing.T) {
	t.Parallel()
	for protocol, newClient := range map[string]func(endpoint string) otlptrace.Client{
		"GRPC": func(endpoint string) otlptrace.Client {
			return otlptracegrpc.NewClient(otlptracegrpc.WithEndpoint(endpoint), otlptracegrpc.WithInsecure(), otlptracegrpc.WithCompressor("gzip"))
		},
		"HTTP": func(endpoint string) otlptrace.Client {
			return otlptracehttp.NewClient(otlptracehttp.WithEndpoint(endpoint), otlptracehttp.WithInsecure())
		},
	} {
		t.Run(protocol, func(t *testing.T) {
			in := receiving.start(t, atShutdown+errorsOnly)
			exporter, err := otlptrace.New(t.Context(), newClient(in.endpoint(protocol)))
			require.NoError(t, err)
			provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
			tracer := provider.Tracer("test")
			for name, code := range map[string]codes.Code{"healthy": codes.Ok, "failed": codes.Error} {
				ctx, root := tracer.Start(t.Context(), name)
				_, child := tracer.Start(ctx, "query")
				child.SetStatus(code, "")
				child.End()
				root.End()
			}
			require.NoError(t, provider.ForceFlush(t.Context()))
			require.NoError(t, provider.Shutdown(t.Context()))
			assertOnlyTheFailedRequestIsKept(t, in)
		})
	}
}

func TestThePythonSDKCanSendToTheReceiver(t *testing.T) {
	t.Parallel()
	python := os.Getenv("ODDTRACE_TEST_PYTHON")
	if python == "" {
		t.Skip("ODDTRACE_TEST_PYTHON does not name a Python with the OpenTelemetry SDK; `make test` sets it")
	}
	for _, protocol := range []string{"GRPC", "HTTP"} {
		t.Run(protocol, func(t *testing.T) {
			in := receiving.start(t, atShutdown+errorsOnly)
			output, err := exec.CommandContext(t.Context(), python, "anomalyreceiver/testdata/send_traces.py", protocol, in.endpoint(protocol)).CombinedOutput()
			require.NoError(t, err, "%s", output)
			assertOnlyTheFailedRequestIsKept(t, in)
		})
	}
}
