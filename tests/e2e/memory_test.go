package e2e

import (
	"encoding/binary"
	"flag"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"oddtrace.invalid/tests/harness"
)

var (
	traceIDs = flag.Int("trace-ids", 2_000_000, "distinct trace ids that the memory test sends")
	capMiB   = flag.Int("cap-mib", 64, "max_memory_mib in the memory tests")
)

// allowanceMiB is what the process may hold beyond max_memory_mib.
const allowanceMiB = 150

// singleSpanTraces makes the traces numbered from first, each with an attribute of padding bytes.
func singleSpanTraces(first, count, padding int) ptrace.Traces {
	traces, random := ptrace.NewTraces(), rand.NewPCG(uint64(first), 0)
	resource := traces.ResourceSpans().AppendEmpty()
	resource.Resource().Attributes().PutStr("service.name", "shop")
	spans, text := resource.ScopeSpans().AppendEmpty().Spans(), strings.Repeat("x", padding)
	for number := first; number < first+count; number++ {
		var id pcommon.TraceID
		binary.BigEndian.PutUint64(id[:8], uint64(number))
		binary.BigEndian.PutUint64(id[8:], random.Uint64())
		start := time.Unix(1_700_000_000, 0).Add(time.Duration(number) * time.Millisecond)
		span := spans.AppendEmpty()
		span.SetTraceID(id)
		span.SetSpanID(pcommon.SpanID(id[8:]))
		span.SetName("GET /cart")
		span.SetStartTimestamp(pcommon.NewTimestampFromTime(start))
		span.SetEndTimestamp(pcommon.NewTimestampFromTime(start.Add(10 * time.Millisecond)))
		span.Attributes().PutStr("padding", text)
	}
	return traces
}

func requireWithinCap(t *testing.T, collector *harness.Collector) {
	t.Helper()
	usage, err := collector.Usage()
	require.NoError(t, err)
	t.Logf("peak resident memory is %.0f MiB under a cap of %d MiB", usage.PeakMiB, *capMiB)
	require.LessOrEqual(t, usage.PeakMiB, float64(*capMiB+allowanceMiB))
}

func TestAStalledBackendCapsMemoryRefusesSendersAndLosesNothing(t *testing.T) {
	const batch, padding = 500, 500
	for example, component := range map[string]string{"sample.yaml": processor, "scale-out-scorer.yaml": receiver} {
		t.Run(example, func(t *testing.T) {
			backend := startBackend(t, nil)
			backend.Down.Store(true)
			collector := startExample(t, backend, example, shortWait(component), keepAll(component),
				harness.Inline("%s::max_memory_mib: %d", component, *capMiB))
			client, accepted := dial(t, collector), 0
			offered := 5 * *capMiB << 20 / padding
			for first := 0; first < offered; first += batch {
				if err := client.Send(t.Context(), singleSpanTraces(first, batch, padding)); err == nil {
					accepted += batch
				} else {
					require.True(t, harness.Retryable(err), "%v", err)
				}
			}
			require.Less(t, accepted, offered/2)

			backend.Down.Store(false)
			require.NoError(t, harness.Await(t.Context(), "delivery to resume", func() (bool, error) {
				return backend.Spans() >= accepted, nil
			}))
			requireWithinCap(t, collector)
			finish(t, collector)
			require.Equal(t, accepted, backend.Spans())
		})
	}
}

func TestMemoryStaysCappedHoweverManyTraceIDsPass(t *testing.T) {
	const batch = 2000
	collector := startExample(t, startBackend(t, nil), "sample.yaml", harness.Inline("%s::max_memory_mib: %d", processor, *capMiB))
	client := dial(t, collector)
	for first := 0; first < *traceIDs; first += batch {
		traces := singleSpanTraces(first, min(batch, *traceIDs-first), 0)
		require.NoError(t, harness.Await(t.Context(), "room for a batch", func() (bool, error) {
			if err := client.Send(t.Context(), traces); !harness.Retryable(err) {
				return true, err
			}
			return false, nil
		}))
	}
	metrics, err := collector.Drain(t.Context())
	require.NoError(t, err)
	require.Equal(t, *traceIDs, metrics.Anomaly("traces_decided"))
	requireWithinCap(t, collector)
}
