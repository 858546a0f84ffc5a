package anomaly_test

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	"go.opentelemetry.io/otel/attribute"

	"oddtrace.invalid/anomaly/internal/testtraces"
)

type nopExtension struct {
	component.StartFunc
	component.ShutdownFunc
}

// memoryStorage is a storage extension that holds one value, and its own client.
type memoryStorage struct {
	nopExtension
	storage.Client
	onOpen func() error

	mu    sync.Mutex
	value []byte
}

func (m *memoryStorage) GetClient(context.Context, component.Kind, component.ID, string) (storage.Client, error) {
	if m.onOpen != nil {
		return nil, m.onOpen()
	}
	return m, nil
}

func (m *memoryStorage) get() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.value
}

func (m *memoryStorage) Get(context.Context, string) ([]byte, error) { return m.get(), nil }
func (*memoryStorage) Close(context.Context) error                   { return nil }

func (m *memoryStorage) Set(_ context.Context, _ string, value []byte) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.value = value
	return nil
}

const (
	warmUpTraces = 2000
	stored       = quickly + keepAll + "baseline_storage: store\n"
)

func (in *instance) warmUp(pairs ...string) {
	in.send(testtraces.Ordinary(0, warmUpTraces).Traces, pairs...)
	in.settle()
}

// isWarm reports whether the next trace has enough history to be judged. It needs keepAll.
func (in *instance) isWarm(pairs ...string) bool {
	in.send(testtraces.Ordinary(warmUpTraces, 1).Traces, pairs...)
	in.settle()
	spans := in.kept.trace(warmUpTraces)
	require.NotEmpty(in.t, spans)
	return attributeOf(spans[len(spans)-1], "anomaly.detected") != nil
}

func TestAReloadDoesNotStartCold(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		before := f.start(t, quickly+keepAll)
		before.warmUp()
		before.stop()
		assert.False(t, f.start(t, quickly+keepAll).isWarm(), "another component starts cold")
		assert.True(t, f.start(t, quickly+keepAll+"min_score: 0.6", succeeding(before)).isWarm())
	})
}

func TestAProcessorInTwoPipelinesKeepsTwoStates(t *testing.T) {
	const keys = quickly + keepAll
	busy := sampling.start(t, keys, inPipeline(keptPipeline))
	idle := sampling.start(t, keys, succeeding(busy), inPipeline(droppedPipeline))
	busy.warmUp()
	assert.Equal(t, 2*warmUpTraces, busy.collect().sum("spans_in", attribute.String("pipeline", "traces/kept")))
	busy.stop()
	idle.stop()

	assert.False(t, sampling.start(t, keys, succeeding(busy), inPipeline(droppedPipeline)).isWarm())
	assert.True(t, sampling.start(t, keys, succeeding(busy), inPipeline(keptPipeline)).isWarm())
}

func savedBaselines(t *testing.T, f frontEnd) []byte {
	store := &memoryStorage{}
	in := f.start(t, stored, withExtension("store", store))
	in.warmUp()
	in.stop()
	return store.get()
}

func TestStorageSparesARestartItsWarmUp(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, stored, withExtension("store", &memoryStorage{value: savedBaselines(t, f)}))
		assert.True(t, in.isWarm())
		assert.Nil(t, in.host.status.Load())
	})
}

func TestBrokenStorageIsReportedAndCostsOnlyAWarmUp(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		saved := savedBaselines(t, f)
		flipped := append([]byte(nil), saved...)
		flipped[len(flipped)/2] ^= 1
		for name, store := range map[string]*memoryStorage{
			"half written":  {value: saved[:len(saved)/2]},
			"a bit flipped": {value: flipped},
			"cannot open":   {onOpen: func() error { return errors.New("invalid database") }},
			"panics":        {onOpen: func() error { panic("bad page") }},
		} {
			in := f.start(t, stored, withExtension("store", store))
			assert.False(t, in.isWarm(), name)
			assert.Equal(t, 1, in.logs.FilterMessage("Trouble with saved baselines").Len(), name)
			assert.Equal(t, componentstatus.StatusRecoverableError, in.host.status.Load().Status(), name)
		}
	})
}

func TestBaselineStorageMustNameAStorageExtension(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		for name, want := range map[string]string{"other": "is not listed", "store": "is not a storage extension"} {
			in, err := f.create(t, stored, withExtension(name, nopExtension{}))
			require.NoError(t, err)
			assert.ErrorContains(t, in.Start(t.Context(), in.host), `baseline_storage: "store" `+want)
			in.stop()
		}
	})
}
