package anomaly_test

import (
	"math"
	"testing"
	"time"

	otelsampling "github.com/open-telemetry/opentelemetry-collector-contrib/pkg/sampling"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"oddtrace.invalid/anomaly/internal/testtraces"
)

const (
	population = 100_000
	errorEvery = 20
)

// sendPopulation sends one-span traces, of which every third went through a 25% sampler.
func (in *instance) sendPopulation() {
	upstream, err := otelsampling.ProbabilityToThreshold(0.25)
	require.NoError(in.t, err)
	const batchSize = 5000
	for first := 0; first < population; first += batchSize {
		batch := testtraces.NewBatch("shop")
		for n := first; n < first+batchSize; n++ {
			sampled := n%3 == 0
			if sampled && !upstream.ShouldSample(otelsampling.TraceIDToRandomness(testtraces.TraceID(n))) {
				continue
			}
			root := batch.Root(n)
			if sampled {
				root.TraceState().FromRaw("vendor=a,ot=th:" + upstream.TValue())
			}
			if n%errorEvery == 0 {
				root.Status().SetCode(ptrace.StatusCodeError)
			}
		}
		in.send(batch.Traces)
		in.settle()
	}
}

// estimate is a sum of adjusted counts, with its variance.
type estimate struct{ total, variance float64 }

func (e *estimate) add(weight float64) {
	e.total += weight
	e.variance += weight * (weight - 1)
}

func (e *estimate) assertNear(t *testing.T, truth int, keys string) {
	t.Helper()
	deviation := math.Sqrt(e.variance)
	assert.InDelta(t, truth, e.total, 4*deviation, keys)
	assert.Less(t, deviation, float64(truth)/5, "too loose to show anything: %s", keys)
}

// weigh reads spans as the span metrics connector does.
func weigh(t *testing.T, spans []ptrace.Span) (all, failed estimate) {
	for _, span := range spans {
		state, err := otelsampling.NewW3CTraceState(span.TraceState().AsRaw())
		require.NoError(t, err)
		weight := 1.0
		if threshold, ok := state.OTelValue().TValueThreshold(); ok {
			require.True(t, threshold.ShouldSample(otelsampling.TraceIDToRandomness(span.TraceID())), "th is inconsistent with the trace id")
			weight = threshold.AdjustedCount()
		}
		all.add(weight)
		if span.Status().Code() == ptrace.StatusCodeError {
			failed.add(weight)
		}
	}
	return all, failed
}

func TestWeightedCountsMatchTheTruth(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		// run checks the estimates, and returns the kept spans and the seconds it took.
		run := func(keep string) ([]ptrace.Span, float64) {
			began := time.Now()
			in := f.start(t, quickly+keep)
			in.sendPopulation()
			all, failed := weigh(t, append(in.kept.spans(), in.dropped.spans()...))
			all.assertNear(t, population, keep)
			failed.assertNear(t, population/errorEvery, keep)
			return in.kept.spans(), time.Since(began).Seconds()
		}
		unlimited, _ := run("keep: {normal_ratio: 0.05, max_per_problem: 0}")
		assert.Less(t, len(unlimited), population/10)
		limited, _ := run("keep: {normal_ratio: 0.05, max_per_problem: 20}")
		assert.Less(t, len(limited), len(unlimited)-1000, "max_per_problem did not bind")
		capped, seconds := run("keep: {normal_ratio: 0.5, max_per_problem: 0, max_spans_per_second: 5000}")
		assert.LessOrEqual(t, float64(len(capped)), 5000*(seconds+1))
	}, archiving)
}
