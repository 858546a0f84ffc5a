package core

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/extension/xextension/storage"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

type statusHost struct {
	component.Host
	last *componentstatus.Event
}

func (h *statusHost) Report(event *componentstatus.Event) { h.last = event }

func TestScoringFailuresShowInTheStatusAndOnceInTheLog(t *testing.T) {
	logCore, logs := observer.New(zap.WarnLevel)
	host := &statusHost{}
	h := &health{host: host, log: newThrottledLog(zap.New(logCore))}
	h.checkScoring(liboddtrace.Stats{})
	require.Nil(t, host.last)

	for failures := range uint64(3) {
		h.checkScoring(liboddtrace.Stats{ScoringFailures: failures + 1, LastFailure: "index out of bounds"})
	}
	assert.Equal(t, componentstatus.StatusRecoverableError, host.last.Status())
	assert.ErrorContains(t, host.last.Err(), "index out of bounds")
	assert.Equal(t, 1, logs.Len())

	h.set(storageConcern, errors.New("disk full"))
	h.checkScoring(liboddtrace.Stats{ScoringFailures: 3})
	assert.EqualError(t, host.last.Err(), "disk full", "one recovery does not hide another problem")
	h.set(storageConcern, nil)
	assert.Equal(t, componentstatus.StatusOK, host.last.Status())
}

// signallingStorage is a host, its storage extension and that extension's client.
type signallingStorage struct {
	component.Component
	storage.Client
	saves chan []byte
}

func (s *signallingStorage) GetExtensions() map[component.ID]component.Component {
	return map[component.ID]component.Component{component.MustNewID("store"): s}
}

func (s *signallingStorage) GetClient(context.Context, component.Kind, component.ID, string) (storage.Client, error) {
	return s, nil
}

func (s *signallingStorage) Set(_ context.Context, _ string, value []byte) error {
	select {
	case s.saves <- value:
	default:
	}
	return nil
}

func TestBaselinesAreSavedWhileRunning(t *testing.T) {
	defer func(usual time.Duration) { saveInterval = usual }(saveInterval)
	saveInterval = time.Millisecond
	c, err := New(Settings{TelemetrySettings: componenttest.NewNopTelemetrySettings(), Keys: map[string]any{"baseline_storage": "store"}})
	require.NoError(t, err)
	store := &signallingStorage{Client: storage.NewNopClient(), saves: make(chan []byte, 1)}
	require.NoError(t, c.Start(t.Context(), store))
	defer func() { assert.NoError(t, c.Shutdown(t.Context())) }()
	for range 2 {
		select {
		case saved := <-store.saves:
			assert.NotEmpty(t, saved)
		case <-time.After(time.Minute):
			require.Fail(t, "nothing was saved")
		}
	}
}

func TestThousandsOfSeriesEscapeTheCardinalityLimit(t *testing.T) {
	const services = 4500
	anomalies := liboddtrace.Metric{Name: "anomalies", Kind: "counter"}
	for n := range services {
		anomalies.Points = append(anomalies.Points, liboddtrace.Point{Attributes: map[string]string{"service": fmt.Sprint(n)}, Value: 1})
	}
	reader := sdkmetric.NewManualReader()
	provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	for _, name := range []string{"one", "two"} {
		_, err := startTelemetry(provider, identity{kind: component.KindConnector, id: component.MustNewID(name)}, func() (liboddtrace.Stats, error) {
			return liboddtrace.Stats{Metrics: []liboddtrace.Metric{anomalies}}, nil
		})
		require.NoError(t, err)
	}

	var collected metricdata.ResourceMetrics
	require.NoError(t, reader.Collect(t.Context(), &collected))
	series := 0
	for _, scope := range collected.ScopeMetrics {
		for _, point := range scope.Metrics[0].Data.(metricdata.Sum[float64]).DataPoints {
			require.True(t, point.Attributes.HasValue("service"))
			series++
		}
	}
	assert.Equal(t, 2*services, series)
}

func TestShutdownWaitsForASlowRouteButNotAStalledOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		r := &route{giveUp: cancel, progress: make(chan struct{}, 1), done: make(chan struct{})}
		go func() {
			defer close(r.done)
			for range 3 {
				time.Sleep(9 * time.Second)
				r.progress <- struct{}{}
			}
			<-ctx.Done()
		}()
		began := time.Now()
		r.drain(t.Context())
		assert.Equal(t, 27*time.Second+stallLimit, time.Since(began))
	})
}
