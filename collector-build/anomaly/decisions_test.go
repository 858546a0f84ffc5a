package anomaly_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"

	"oddtrace.invalid/anomaly/internal/testtraces"
)

// slowTrace is trace n with a query that takes a hundred times as long as usual.
func slowTrace(n int) testtraces.Batch {
	batch := testtraces.Ordinary(n, 1)
	for span := range testtraces.Spans(batch.Traces) {
		testtraces.Shift(span, 0, 500*time.Millisecond)
	}
	return batch
}

func TestASlowTraceIsKeptAndExplained(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, quickly+errorsOnly)
		in.warmUp()
		in.send(slowTrace(warmUpTraces).Traces)
		in.settle()

		spans := in.kept.trace(warmUpTraces)
		require.Len(t, spans, 2)
		assert.Equal(t, "anomaly", attributeOf(spans[0], "anomaly.kept_by"))
		for _, span := range spans {
			assert.Equal(t, true, attributeOf(span, "anomaly.detected"))
			assert.Equal(t, "latency", attributeOf(span, "anomaly.reason"))
			assert.Equal(t, "query", attributeOf(span, "anomaly.culprit.operation"))
		}
		assert.Positive(t, in.collect().sum("anomalies", attribute.String("service", "shop"), attribute.String("component", in.id.String())))
	}, annotating)
}

func TestALateSpanSharesItsTracesFate(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		const traces = 200
		in := f.start(t, quickly+"keep: {normal_ratio: 0.5}")
		in.send(testtraces.Ordinary(0, traces).Traces)
		in.settle()
		late := testtraces.NewBatch("shop")
		for n := range traces {
			late.Child(n, 3)
		}
		in.send(late.Traces)
		in.settle()

		assert.Equal(t, traces, in.collect().sum("spans_late"))
		assert.InDelta(t, traces/2, len(in.kept.spans())/3, traces/5)
		for n := range traces {
			for _, route := range []*sink{in.kept, in.dropped} {
				if spans := route.trace(n); len(spans) > 0 {
					require.Len(t, spans, 3)
					assert.Equal(t, attributeOf(spans[0], "anomaly.score"), attributeOf(spans[2], "anomaly.score"))
					assert.Equal(t, spans[0].TraceState().AsRaw(), spans[2].TraceState().AsRaw())
				}
			}
		}
	}, archiving)
}

func TestALateErrorOrOutlierRescuesTheRestUnlessARuleDroppedIt(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		const failed, slow, muted = warmUpTraces, warmUpTraces + 1, warmUpTraces + 2
		in := f.start(t, quickly+errorsOnly+`rules: [{name: probes, when: 'span.attributes["probe"] == true', ratio: 0}]`)
		in.warmUp()
		first := testtraces.Ordinary(failed, 2)
		first.Root(muted).Attributes().PutBool("probe", true)
		in.send(first.Traces)
		in.settle()

		late, later := testtraces.NewBatch("shop"), testtraces.NewBatch("shop")
		late.Child(failed, 3).Status().SetCode(ptrace.StatusCodeError)
		late.Child(muted, 3).Status().SetCode(ptrace.StatusCodeError)
		testtraces.Shift(late.Child(slow, 3), 0, time.Minute)
		for _, n := range []int{failed, slow, muted} {
			later.Child(n, 4)
		}
		in.send(late.Traces)
		in.settle()
		in.send(later.Traces)
		in.settle()

		for _, n := range []int{failed, slow} {
			spans := in.kept.trace(n)
			require.Len(t, spans, 2, "trace %d", n)
			assert.Equal(t, true, attributeOf(spans[0], "anomaly.partial"))
		}
		assert.Empty(t, in.kept.trace(muted))
	})
}

func TestSpansWithoutATraceIDAreKeptUnscored(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, quickly+errorsOnly)
		batch := testtraces.Ordinary(0, 5)
		for span := range testtraces.Spans(batch.Traces) {
			span.SetTraceID(pcommon.NewTraceIDEmpty())
		}
		in.send(batch.Traces)
		in.settle()

		require.Len(t, in.kept.spans(), 10)
		for _, span := range in.kept.spans() {
			assert.Equal(t, "unscored", attributeOf(span, "anomaly.kept_by"))
			assert.Nil(t, attributeOf(span, "anomaly.score"))
		}
		assert.Equal(t, 10, in.collect().sum("spans_decided", attribute.String("kept_by", "unscored")))
		assert.Zero(t, in.collect().sum("traces_scored"))
	}, annotating)
}

func TestARepeatedBatchLeavesTheScoreUnchanged(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		scoreAfter := func(sends int) any {
			in := f.start(t, atShutdown+keepAll)
			in.send(testtraces.Ordinary(0, warmUpTraces).Traces)
			for range sends {
				in.send(testtraces.Ordinary(warmUpTraces, 1).Traces)
			}
			in.stop()
			root := in.kept.trace(warmUpTraces)[0]
			require.Equal(t, false, attributeOf(root, "anomaly.detected"))
			return attributeOf(root, "anomaly.score")
		}
		assert.Equal(t, scoreAfter(1), scoreAfter(2))
	})
}

func TestInvalidUTF8IsPassedOnAsItCame(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, quickly+keepAll)
		batch := testtraces.NewBatch("sh\xffop")
		batch.Root(0).SetName("check\xc3\x28out")
		in.send(batch.Traces)
		in.settle()
		assert.Equal(t, testtraces.Unstamped(batch.Traces), testtraces.Unstamped(in.kept.all()...))
		assert.Equal(t, 1, in.collect().sum("traces_scored"))
	}, annotating)
}

func TestTheFirstRuleThatAnySpanMatchesDecides(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, atShutdown+errorsOnly+`rules:
- {name: broken, when: 'Substring(span.name, 0, 99) == ""', ratio: 0}
- {name: vip, when: 'attributes["vip"] == true', ratio: 1}
- {name: shop, when: 'IsRootSpan() and resource.attributes["service.name"] == "shop"', ratio: 0}`)
		batch := testtraces.Ordinary(0, 2)
		batch.Child(0, 3).Attributes().PutBool("vip", true)
		batch.Child(1, 3).Status().SetCode(ptrace.StatusCodeError)
		in.send(batch.Traces)
		in.stop()

		require.Len(t, in.kept.spans(), 3)
		assert.Equal(t, "rule:vip", attributeOf(in.kept.trace(0)[0], "anomaly.kept_by"))
		assert.Equal(t, 1, in.logs.FilterMessageSnippet("A rule failed").Len())
	})
}
