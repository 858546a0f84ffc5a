package e2e

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"oddtrace.invalid/tests/harness"
)

const pendingTraces = 1000

// Nothing falls due by itself while a test runs.
var endlessWait = harness.Inline("processors::anomaly::wait: {idle: 1h, max: 1h}")

func TestASignalDeliversEveryPendingTrace(t *testing.T) {
	for name, signal := range map[string]func(*harness.Collector) error{
		"SIGTERM": func(c *harness.Collector) error { return c.Stop() },
		"SIGHUP":  func(c *harness.Collector) error { return c.Reload(t.Context()) },
	} {
		t.Run(name, func(t *testing.T) {
			backend := startBackend(t, nil)
			collector := startExample(t, backend, "sample.yaml", endlessWait, keepAll(processor))
			require.NoError(t, dial(t, collector).Send(t.Context(), singleSpanTraces(0, pendingTraces, 0)))
			require.Zero(t, backend.Spans())
			require.NoError(t, signal(collector))
			require.Equal(t, pendingTraces, backend.Spans())
		})
	}
}

func TestADeadBackendCannotHoldUpShutdownAndTheLossIsLogged(t *testing.T) {
	backend := startBackend(t, nil)
	backend.Down.Store(true)
	collector := startExample(t, backend, "sample.yaml", endlessWait, keepAll(processor),
		harness.Inline("exporters::otlp_grpc/jaeger::sending_queue::enabled: false"))
	require.NoError(t, dial(t, collector).Send(t.Context(), singleSpanTraces(0, pendingTraces, 0)))
	require.NoError(t, collector.Stop())
	require.Equal(t, pendingTraces, collector.Abandoned())
}

// probe is the last few traces of a recording under new ids: too few to warm a Collector up.
func probe(t *testing.T, recording string) ptrace.Traces {
	const size = 5
	ledger := readLedger(t, recording)
	ids := slices.SortedFunc(maps.Keys(ledger), func(a, b string) int { return ledger[b].Start.Compare(ledger[a].Start) })[:size]
	probe := ptrace.NewTraces()
	require.NoError(t, harness.ReadRecording(recording, func(traces ptrace.Traces) {
		for _, resource := range traces.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				scope.Spans().RemoveIf(func(span ptrace.Span) bool { return !slices.Contains(ids, span.TraceID().String()) })
			}
		}
		traces.ResourceSpans().MoveAndAppendTo(probe.ResourceSpans())
	}))
	for span := range harness.Spans(probe) {
		id := span.TraceID()
		id[0]++
		span.SetTraceID(id)
	}
	return probe
}

func TestWhatWasLearnedSurvives(t *testing.T) {
	recording := smallRecording(t)
	probe := probe(t, recording)
	for name, change := range map[string]struct{ storage, restart, warm bool }{
		"a reload":                      {warm: true},
		"a restart with storage":        {storage: true, restart: true, warm: true},
		"but not a restart without any": {restart: true},
	} {
		t.Run(name, func(t *testing.T) {
			received := harness.Ledger{}
			backend := startBackend(t, received.Add)
			setup := harness.Setup{Dir: t.TempDir(), Backend: backend.Address, Configs: []string{
				harness.Example("scale-out-scorer.yaml"), harness.PatientExporter, shortWait(receiver), keepAll(receiver),
			}}
			if !change.storage {
				setup.Configs = append(setup.Configs, harness.Inline("%s::baseline_storage: ''", receiver))
			}
			collector := startCollector(t, setup)
			replay(t, recording, collector)
			if change.restart {
				finish(t, collector)
				collector = startCollector(t, setup)
			} else {
				require.NoError(t, collector.Reload(t.Context()))
			}
			require.NoError(t, dial(t, collector).Send(t.Context(), probe))
			finish(t, collector)
			backend.Stop()

			judged := false
			for span := range harness.Spans(probe) {
				require.Contains(t, received, span.TraceID().String())
				judged = judged || received[span.TraceID().String()].Judged
			}
			require.Equal(t, change.warm, judged)
		})
	}
}
