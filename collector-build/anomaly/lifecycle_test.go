package anomaly_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"oddtrace.invalid/anomaly/internal/testtraces"
)

func TestShutdownIsSafeWithoutStartAndTwice(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		unstarted, err := f.create(t, "{}")
		require.NoError(t, err)
		unstarted.stop()

		in := f.start(t, "{}")
		in.stop()
		in.stop()
		assert.Equal(t, codes.Unavailable, status.Code(in.offer(testtraces.Ordinary(0, 1).Traces)))
		assert.Zero(t, in.collect().sum("memory_limit_bytes"), "a stopped component reports no metrics")
	})
}

func TestShutdownDeliversAllPendingTraces(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, atShutdown+keepAll)
		batch := testtraces.Ordinary(0, 1000)
		in.send(batch.Traces)
		require.Equal(t, 1000, in.collect().sum("traces_held"))
		in.stop()
		assert.Equal(t, testtraces.Unstamped(batch.Traces), testtraces.Unstamped(in.kept.all()...))
	}, annotating)
}

func TestEverySpanAcceptedDuringShutdownIsDelivered(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, quickly+keepAll)
		var next, accepted atomic.Int64
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() {
				for in.offer(testtraces.Ordinary(int(next.Add(1)), 1).Traces) == nil {
					accepted.Add(2)
					time.Sleep(100 * time.Microsecond)
				}
			})
		}
		in.waitFor("traffic", func() bool { return accepted.Load() > 200 })
		in.stop()
		senders.Wait()
		assert.Len(t, in.kept.spans(), int(accepted.Load()))
	})
}

func TestADeadExporterCostsTenSecondsAndIsLogged(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		store := &memoryStorage{}
		in := f.start(t, atShutdown+keepAll+"baseline_storage: store", withExtension("store", store))
		in.send(testtraces.Ordinary(0, 1000).Traces)
		in.kept.failWith(errors.New("connection refused"))

		began := time.Now()
		var stopping sync.WaitGroup
		stopping.Go(in.stop)
		in.waitFor("the save", func() bool { return store.get() != nil })
		assert.Zero(t, in.logs.FilterMessageSnippet("did not take").Len(), "baselines are saved before the wait")
		stopping.Wait()

		assert.GreaterOrEqual(t, time.Since(began), 10*time.Second)
		assert.Equal(t, 2000, spansLeftBehind(t, in))
		assert.Equal(t, 1, in.logs.FilterMessageSnippet("will retry").Len(), "retries are logged at a limited rate")
	})
}

func TestAnExporterThatIgnoresItsContextCannotBlockShutdown(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, quickly+keepAll)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		in.kept.setGate(func(context.Context, ptrace.Traces) error {
			cancel()
			<-t.Context().Done()
			return nil
		})
		in.send(testtraces.Ordinary(0, 10).Traces)
		<-ctx.Done()
		require.NoError(t, in.Shutdown(ctx))
		assert.Equal(t, 20, spansLeftBehind(t, in))
	})
}

func spansLeftBehind(t *testing.T, in *instance) int {
	lines := in.logs.FilterMessageSnippet("did not take").All()
	require.Len(t, lines, 1)
	return int(lines[0].ContextMap()["spans"].(int64))
}
