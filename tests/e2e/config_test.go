package e2e

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc/metadata"

	"oddtrace.invalid/tests/harness"
)

func validate(t *testing.T, configs ...string) error {
	args := []string{"validate"}
	for _, config := range configs {
		args = append(args, "--config", config)
	}
	_, err := harness.Run(t.Context(), harness.Path("dist/bin/otelcol-oddtrace"), args...)
	return err
}

func TestEveryExampleConfigIsValid(t *testing.T) {
	examples, err := filepath.Glob(harness.Example("*.yaml"))
	require.NoError(t, err)
	require.NotEmpty(t, examples)
	t.Chdir(t.TempDir())
	for _, example := range examples {
		require.NoError(t, validate(t, example))
	}
}

func TestValidateNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	missing, garbage := filepath.Join(dir, "missing.safetensors"), writeFile(t, dir, "garbage.safetensors", "not a model")
	for name, mistake := range map[string]struct{ example, overlay, named string }{
		"unknown key":        {"sample.yaml", processor + "::min_scor: 0.5", "min_scor"},
		"out of range":       {"sample.yaml", processor + "::keep::normal_ratio: 2", "normal_ratio"},
		"bad duration":       {"sample.yaml", processor + "::wait::idle: soon", "idle"},
		"bad condition":      {"sample.yaml", processor + "::rules: [{name: probes, when: 'name ==', ratio: 0}]", "rules[0].when"},
		"missing model":      {"sample.yaml", processor + "::model: " + missing, missing},
		"not a model":        {"sample.yaml", processor + "::model: " + garbage, garbage},
		"unknown pipeline":   {"jaeger-with-archive.yaml", connector + "::kept: [traces/typo]", "traces/typo"},
		"mode in a receiver": {"scale-out-scorer.yaml", receiver + "::mode: annotate", "mode"},
	} {
		t.Run(name, func(t *testing.T) {
			// From a file, because the error of a command repeats its arguments.
			overlay := writeFile(t, dir, "overlay.yaml", mistake.overlay)
			require.ErrorContains(t, validate(t, harness.Example(mistake.example), overlay), mistake.named)
		})
	}
}

func TestValidateNamesAMissingLibrary(t *testing.T) {
	library := filepath.Join(t.TempDir(), "liboddtrace.so")
	t.Setenv("ODDTRACE_LIBRARY", library)
	require.ErrorContains(t, validate(t, harness.Example("sample.yaml")), library)
}

func TestADryRunReportsWhatItWouldKeepAndChangesNothing(t *testing.T) {
	recording, received := smallRecording(t), harness.Ledger{}
	backend := startBackend(t, received.Add)
	collector := startExample(t, backend, "dry-run.yaml", shortWait(processor))
	replay(t, recording, collector)
	metrics := finish(t, collector)
	backend.Stop()

	require.Equal(t, readLedger(t, recording).Spans(), metrics.Anomaly("spans_out"))
	require.Positive(t, metrics.Anomaly("traces_decided", "decision=kept"))
	require.Positive(t, metrics.Anomaly("traces_decided", "decision=dropped"))
	require.NotEmpty(t, received)
	for _, trace := range received {
		require.Zero(t, trace.Score)
	}
}

func TestTenantsWithTheSameTraceIDsStayApart(t *testing.T) {
	const spansEach = 1000
	spansByTenant := map[string]int{}
	backend := startBackend(t, func(traces ptrace.Traces) {
		for span := range harness.Spans(traces) {
			tenant, _ := span.Resource.Resource().Attributes().Get("tenant")
			spansByTenant[tenant.AsString()]++
		}
	})
	collector := startExample(t, backend, "multi-tenant.yaml", shortWait(processor), keepAll(processor))
	for _, tenant := range []string{"red", "blue"} {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "x-tenant", tenant)
		require.NoError(t, dial(t, collector).Send(ctx, singleSpanTraces(0, spansEach, 0)))
	}
	metrics := finish(t, collector)
	backend.Stop()

	require.Equal(t, map[string]int{"red": spansEach, "blue": spansEach}, spansByTenant)
	require.Equal(t, 2*spansEach, metrics.Anomaly("traces_decided"))
}

func TestSpanMetricsCountEverySpanOnce(t *testing.T) {
	recording := smallRecording(t)
	sent := readLedger(t, recording).Spans()
	// Behind the connector, both routes feed the span metrics, which weigh a span by its `th`.
	behindConnector := []string{
		harness.Inline("connectors::anomaly: {kept: [traces/jaeger, traces/span_metrics], dropped: [traces/span_metrics]}"),
		shortWait(connector),
		harness.Inline(`service::pipelines: {
			traces: {receivers: [otlp], exporters: [anomaly]},
			traces/jaeger: {receivers: [anomaly], processors: []},
			traces/span_metrics: {receivers: [anomaly]}}`),
	}
	for name, overlays := range map[string][]string{"beside the processor": {shortWait(processor)}, "behind the connector": behindConnector} {
		t.Run(name, func(t *testing.T) {
			backend, endpoint := startBackend(t, nil), harness.FreeAddress()
			collector := startExample(t, backend, "span-metrics.yaml", append(overlays,
				harness.Inline("exporters::prometheus::endpoint: %q", endpoint),
				harness.Inline("connectors::span_metrics::metrics_flush_interval: 200ms"))...)
			replay(t, recording, collector)
			_, err := collector.Drain(t.Context())
			require.NoError(t, err)

			var calls int
			require.NoError(t, harness.Await(t.Context(), "the span metrics", func() (bool, error) {
				metrics, err := harness.Scrape(t.Context(), endpoint)
				calls = int(metrics.Sum("traces_span_metrics_calls_total"))
				return calls >= sent, err
			}))
			require.Equal(t, sent, calls)
			finish(t, collector)
			require.Less(t, backend.Spans(), sent)
		})
	}
}
