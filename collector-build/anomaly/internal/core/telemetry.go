package core

import (
	"context"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

const (
	scopeName = "oddtrace.invalid/anomaly"
	// The SDK folds an instrument's series beyond 2,000 into one, and a component cannot
	// raise that. The limit is per scope, so further series go to further scopes.
	seriesPerPage = 1999
	pages         = 4
)

type seriesKey struct {
	metric     string
	attributes attribute.Distinct
}

// telemetry publishes the engine's metrics, whatever their names, through a MeterProvider.
type telemetry struct {
	stats         func() (liboddtrace.Stats, error)
	common        []attribute.KeyValue
	registrations []metric.Registration

	mu     sync.Mutex
	pageOf map[seriesKey]int // bounded, as the engine bounds its series
	series map[string]int    // count by metric
}

func startTelemetry(provider metric.MeterProvider, who identity, stats func() (liboddtrace.Stats, error)) (*telemetry, error) {
	first, err := stats()
	if err != nil {
		return nil, err
	}
	t := &telemetry{stats: stats, common: who.attributes(), pageOf: map[seriesKey]int{}, series: map[string]int{}}
	for page := range pages {
		scope := append(who.attributes(), attribute.Int("page", page))
		if err := t.register(provider.Meter(scopeName, metric.WithInstrumentationAttributes(scope...)), page, first.Metrics); err != nil {
			t.stop()
			return nil, err
		}
	}
	return t, nil
}

func (t *telemetry) register(meter metric.Meter, page int, metrics []liboddtrace.Metric) error {
	byName := make(map[string]metric.Float64Observable, len(metrics))
	var instruments []metric.Observable
	for _, m := range metrics {
		var err error
		description, unit := metric.WithDescription(m.Description), metric.WithUnit(m.Unit)
		if m.Kind == "counter" {
			byName[m.Name], err = meter.Float64ObservableCounter(m.Name, description, unit)
		} else {
			byName[m.Name], err = meter.Float64ObservableGauge(m.Name, description, unit)
		}
		if err != nil {
			return err
		}
		instruments = append(instruments, byName[m.Name])
	}
	registration, err := meter.RegisterCallback(func(_ context.Context, observer metric.Observer) error {
		return t.observe(observer, page, byName)
	}, instruments...)
	if err == nil {
		t.registrations = append(t.registrations, registration)
	}
	return err
}

// observe reports a page from one snapshot, so that its counters add up.
func (t *telemetry) observe(observer metric.Observer, page int, instruments map[string]metric.Float64Observable) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if page > 0 && len(t.pageOf) <= page*seriesPerPage {
		return nil
	}
	stats, err := t.stats()
	if err != nil {
		return err
	}
	for _, m := range stats.Metrics {
		for _, point := range m.Points {
			attributes := slices.Clone(t.common)
			for key, value := range point.Attributes {
				attributes = append(attributes, attribute.String(key, value))
			}
			set := attribute.NewSet(attributes...)
			if t.place(seriesKey{m.Name, set.Equivalent()}) == page {
				observer.ObserveFloat64(instruments[m.Name], point.Value, metric.WithAttributeSet(set))
			}
		}
	}
	return nil
}

// place returns the page of a series, which it keeps for good.
func (t *telemetry) place(key seriesKey) int {
	page, known := t.pageOf[key]
	if !known {
		page = min(t.series[key.metric]/seriesPerPage, pages-1)
		t.pageOf[key] = page
		t.series[key.metric]++
	}
	return page
}

func (t *telemetry) stop() {
	for _, registration := range t.registrations {
		_ = registration.Unregister() // The SDK's never fails.
	}
}
