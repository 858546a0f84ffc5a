package anomaly_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"oddtrace.invalid/anomaly/internal/testtraces"
)

const (
	smallMemory      = "max_memory_mib: 32\n"
	smallMemoryBytes = 32 << 20
	heavySpanBytes   = 10 << 10
	heavyBatchTraces = 100
	// Three times smallMemory.
	heavyBatches = 100
)

var (
	errBusy     = errors.New("queue is full")
	errRejected = consumererror.NewPermanent(errors.New("bad data"))
)

// weighDown adds noise, since the engine packs spans that resemble each other.
func weighDown(span ptrace.Span, size int) {
	var seed [32]byte
	copy(seed[:], span.SpanID().String()+span.TraceID().String())
	noise := make([]byte, size)
	_, _ = rand.NewChaCha8(seed).Read(noise)
	span.Attributes().PutEmptyBytes("ballast").FromRaw(noise)
}

// heavyBatch is about 1 MiB of one-span traces.
func heavyBatch(index int) testtraces.Batch {
	batch := testtraces.NewBatch("shop")
	for n := range heavyBatchTraces {
		weighDown(batch.Root(index*heavyBatchTraces+n), heavySpanBytes)
	}
	return batch
}

func TestARetryResendsTheOriginalSpans(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, quickly+keepAll)
		var attempts atomic.Int64
		in.kept.setGate(func(_ context.Context, td ptrace.Traces) error {
			if attempts.Add(1) > 3 {
				return nil
			}
			td.ResourceSpans().RemoveIf(func(ptrace.ResourceSpans) bool { return true })
			return errors.Join(errRejected, errBusy) // As from a fan-out to two exporters.
		})
		batch := testtraces.Ordinary(0, 10)
		in.send(batch.Traces)
		in.settle()
		assert.Equal(t, testtraces.Unstamped(batch.Traces), testtraces.Unstamped(in.kept.all()...))
	}, annotating)
}

func TestAPermanentErrorIsCountedAndNotRetried(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, quickly+keepAll)
		in.kept.failWith(errRejected)
		in.send(testtraces.Ordinary(0, 10).Traces)
		in.settle()
		assert.Equal(t, 20, in.collect().sum("spans_dropped", attribute.String("reason", "rejected")))
		assert.Equal(t, 1, in.logs.FilterMessageSnippet("rejected for good").Len())
	})
}

func TestAStalledExporterCausesRetryableRefusalsAndNoLoss(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, quickly+keepAll+smallMemory)
		in.kept.failWith(errBusy)
		accepted := 0
		for index := range heavyBatches {
			if err := in.offer(heavyBatch(index).Traces); err == nil {
				accepted += heavyBatchTraces
			} else {
				require.Equal(t, codes.Unavailable, status.Code(err))
				require.False(t, consumererror.IsPermanent(err))
			}
			require.LessOrEqual(t, in.collect().sum("memory_bytes"), smallMemoryBytes)
		}
		require.Less(t, accepted*heavySpanBytes, smallMemoryBytes)
		assert.Equal(t, heavyBatches*heavyBatchTraces-accepted, in.collect().sum("spans_refused"))

		in.kept.failWith(nil)
		in.settle()
		in.send(heavyBatch(heavyBatches).Traces)
		in.stop()
		assert.Len(t, in.kept.spans(), accepted+heavyBatchTraces)
	})
}

func TestAnnotatePassesSpansOnWhenItHasNoRoom(t *testing.T) {
	t.Parallel()
	in := annotating.start(t, quickly+smallMemory)
	in.kept.setGate(func(_ context.Context, td ptrace.Traces) error {
		for span := range testtraces.Spans(td) {
			if attributeOf(span, "anomaly.score") != nil {
				return errBusy
			}
		}
		return nil
	})
	for index := range heavyBatches {
		in.send(heavyBatch(index).Traces)
	}
	assert.NotEmpty(t, in.kept.spans())
	assert.Len(t, in.kept.spans(), in.collect().sum("spans_bypassed"))

	in.kept.failWith(nil)
	in.stop()
	assert.Len(t, in.kept.spans(), heavyBatches*heavyBatchTraces)
}

func TestAStalledArchiveIsShedBeforeItHoldsUpKeptTraces(t *testing.T) {
	t.Parallel()
	in := archiving.start(t, quickly+errorsOnly+smallMemory+"min_score: 1")
	in.dropped.failWith(errBusy)
	for index := range heavyBatches {
		batch := heavyBatch(index)
		failed := index*heavyBatchTraces + 1
		batch.Child(failed, 2).Status().SetCode(ptrace.StatusCodeError)
		in.send(batch.Traces)
		in.waitFor("the kept trace", func() bool { return len(in.kept.trace(failed)) == 2 })
	}
	in.dropped.failWith(nil)
	in.settle()

	shed := in.collect().sum("spans_dropped", attribute.String("reason", "shed"))
	assert.Positive(t, shed)
	assert.Equal(t, heavyBatches*(heavyBatchTraces+1), len(in.kept.spans())+len(in.dropped.spans())+shed)
}

func TestABatchThatCanNeverFitIsRefusedForGood(t *testing.T) {
	t.Parallel()
	batch := testtraces.NewBatch("shop")
	weighDown(batch.Root(0), smallMemoryBytes)
	err := sampling.start(t, smallMemory).offer(batch.Traces)
	assert.True(t, consumererror.IsPermanent(err))
	assert.Equal(t, codes.InvalidArgument, status.Code(err))
}

func TestALargeTraceLeavesInPiecesThatGRPCAccepts(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, atShutdown+keepAll)
		const pieces, spansInPiece = 6, 103
		for piece := range pieces {
			batch := testtraces.NewBatch("shop")
			for n := range spansInPiece {
				weighDown(batch.Child(0, 2+piece*spansInPiece+n), heavySpanBytes)
			}
			in.send(batch.Traces)
		}
		in.stop()
		assert.Len(t, in.kept.trace(0), pieces*spansInPiece)
		for _, td := range in.kept.all() {
			assert.LessOrEqual(t, len(testtraces.Encode(td)), 4<<20)
		}
	}, annotating)
}

func TestEveryFieldSurvivesAndASecondPassRepeatsNoAttribute(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		want := testtraces.Unstamped(testtraces.EveryField())
		batches := []ptrace.Traces{testtraces.EveryField()}
		var attributeCounts [2]int
		for pass := range attributeCounts {
			in := f.start(t, atShutdown+keepAll)
			for _, td := range batches {
				in.send(td)
			}
			in.stop()
			batches = in.kept.all()
			assert.Equal(t, want, testtraces.Unstamped(batches...))
			for span := range testtraces.Spans(batches...) {
				assert.IsType(t, 0.0, attributeOf(span, "anomaly.score"))
				attributeCounts[pass] += span.Attributes().Len()
			}
		}
		assert.Equal(t, attributeCounts[0], attributeCounts[1])
	}, annotating)
}
