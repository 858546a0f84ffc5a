// These tests run the three front ends against the real library, which
// ODDTRACE_LIBRARY must name.
package anomaly_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/yamlprovider"
	"go.opentelemetry.io/collector/connector"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/collector/pipeline"
	"go.opentelemetry.io/collector/processor"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"oddtrace.invalid/anomaly/anomalyconnector"
	"oddtrace.invalid/anomaly/anomalyprocessor"
	"oddtrace.invalid/anomaly/anomalyreceiver"
	"oddtrace.invalid/anomaly/internal/testtraces"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m)
}

// Fragments of configuration.
const (
	quickly = "wait: {idle: 20ms, max: 100ms}\n"
	// Nothing falls due before shutdown.
	atShutdown = "wait: {idle: 2m, max: 2m}\n"
	keepAll    = "keep: {normal_ratio: 1, max_per_problem: 0}\n"
	errorsOnly = "keep: {normal_ratio: 0, min_per_minute: 0, max_per_problem: 0}\n"
)

// patience bounds waits for things that must happen, however busy the machine.
const patience = time.Minute

var (
	keptPipeline    = pipeline.NewIDWithName(pipeline.SignalTraces, "kept")
	droppedPipeline = pipeline.NewIDWithName(pipeline.SignalTraces, "dropped")
)

// frontEnd is a factory, and the keys that a test's own are merged over.
type frontEnd struct {
	name    string
	factory component.Factory
	base    string
}

var (
	annotating = frontEnd{"annotate", anomalyprocessor.NewFactory(), "mode: annotate"}
	sampling   = frontEnd{"processor", anomalyprocessor.NewFactory(), "mode: sample"}
	routing    = frontEnd{"connector", anomalyconnector.NewFactory(), "kept: [traces/kept]"}
	archiving  = frontEnd{"archive", anomalyconnector.NewFactory(), "dropped: [traces/dropped]"}
	receiving  = frontEnd{"receiver", anomalyreceiver.NewFactory(), `
protocols:
  grpc: {endpoint: "127.0.0.1:0", include_metadata: true}
  http: {endpoint: "127.0.0.1:0", include_metadata: true}`}
)

// forEachSampler runs a test on the three front ends, and on any others given.
// They run at once whatever -parallel says, since they mostly wait.
func forEachSampler(t *testing.T, test func(*testing.T, frontEnd), others ...frontEnd) {
	t.Parallel()
	var tests sync.WaitGroup
	for _, f := range append(others, sampling, routing, receiving) {
		tests.Go(func() { t.Run(f.name, func(t *testing.T) { test(t, f) }) })
	}
	tests.Wait()
}

// loadConfig reads and validates merged YAML documents as the Collector does.
func loadConfig(factory component.Factory, documents ...string) (component.Config, error) {
	settings := confmap.ResolverSettings{ProviderFactories: []confmap.ProviderFactory{yamlprovider.NewFactory()}}
	for _, document := range documents {
		settings.URIs = append(settings.URIs, "yaml:"+document)
	}
	resolver, err := confmap.NewResolver(settings)
	if err != nil {
		return nil, err
	}
	merged, err := resolver.Resolve(context.Background())
	if err != nil {
		return nil, err
	}
	cfg := factory.CreateDefaultConfig()
	if err := merged.Unmarshal(&cfg); err != nil {
		return nil, err
	}
	return cfg, confmap.Validate(cfg)
}

// sink is a next consumer that can be made to fail.
type sink struct {
	mu      sync.Mutex
	gate    func(context.Context, ptrace.Traces) error
	batches []ptrace.Traces
	clients []client.Info
}

func (*sink) Capabilities() consumer.Capabilities { return consumer.Capabilities{MutatesData: true} }

func (s *sink) ConsumeTraces(ctx context.Context, td ptrace.Traces) error {
	s.mu.Lock()
	gate := s.gate
	s.mu.Unlock()
	if gate != nil {
		if err := gate(ctx, td); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batches, s.clients = append(s.batches, td), append(s.clients, client.FromContext(ctx))
	return nil
}

func (s *sink) setGate(gate func(context.Context, ptrace.Traces) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.gate = gate
}

func (s *sink) failWith(err error) {
	s.setGate(func(context.Context, ptrace.Traces) error { return err })
}

func (s *sink) all() []ptrace.Traces {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.batches)
}

func (s *sink) spans() []ptrace.Span {
	return slices.Collect(testtraces.Spans(s.all()...))
}

// trace returns the spans of trace n, in the order they came.
func (s *sink) trace(n int) []ptrace.Span {
	id := testtraces.TraceID(n)
	return slices.DeleteFunc(s.spans(), func(span ptrace.Span) bool { return span.TraceID() != id })
}

type host struct {
	InstanceID *componentstatus.InstanceID // as in the Collector's host
	extensions map[component.ID]component.Component
	status     atomic.Pointer[componentstatus.Event]
}

func (h *host) GetExtensions() map[component.ID]component.Component { return h.extensions }
func (h *host) Report(event *componentstatus.Event)                 { h.status.Store(event) }

// instance is a component with everything around it.
type instance struct {
	component.Component
	t             *testing.T
	id            component.ID
	host          *host
	kept, dropped *sink
	logs          *observer.ObservedLogs
	metrics       *sdkmetric.ManualReader
	connection    *grpc.ClientConn // to a receiver
}

type option func(*instance)

// succeeding makes the instance what a reload would put in previous's place.
func succeeding(previous *instance) option {
	return func(in *instance) { in.id = previous.id }
}

func inPipeline(id pipeline.ID) option {
	return func(in *instance) {
		in.host.InstanceID = componentstatus.NewInstanceID(in.id, component.KindProcessor, id)
	}
}

func withExtension(name string, extension component.Component) option {
	return func(in *instance) { in.host.extensions[component.MustNewID(name)] = extension }
}

var instances atomic.Int64

func (f frontEnd) create(t *testing.T, keys string, options ...option) (*instance, error) {
	t.Helper()
	cfg, err := loadConfig(f.factory, f.base, keys)
	require.NoError(t, err)

	logCore, logs := observer.New(zap.InfoLevel)
	in := &instance{
		t: t, id: component.NewIDWithName(f.factory.Type(), fmt.Sprint(instances.Add(1))),
		host: &host{extensions: map[component.ID]component.Component{}},
		kept: &sink{}, dropped: &sink{}, logs: logs, metrics: sdkmetric.NewManualReader(),
	}
	for _, apply := range options {
		apply(in)
	}
	telemetry := componenttest.NewNopTelemetrySettings()
	telemetry.Logger = zap.New(logCore)
	telemetry.MeterProvider = sdkmetric.NewMeterProvider(sdkmetric.WithReader(in.metrics))

	switch factory := f.factory.(type) {
	case processor.Factory:
		in.Component, err = factory.CreateTraces(t.Context(), processor.Settings{ID: in.id, TelemetrySettings: telemetry}, cfg, in.kept)
	case connector.Factory:
		router := connector.NewTracesRouter(map[pipeline.ID]consumer.Traces{keptPipeline: in.kept, droppedPipeline: in.dropped})
		in.Component, err = factory.CreateTracesToTraces(t.Context(), connector.Settings{ID: in.id, TelemetrySettings: telemetry}, cfg, router)
	case receiver.Factory:
		in.Component, err = factory.CreateTraces(t.Context(), receiver.Settings{ID: in.id, TelemetrySettings: telemetry}, cfg, in.kept)
	}
	return in, err
}

func (f frontEnd) start(t *testing.T, keys string, options ...option) *instance {
	t.Helper()
	in, err := f.create(t, keys, options...)
	require.NoError(t, err)
	require.NoError(t, in.Start(t.Context(), in.host))
	t.Cleanup(in.stop)
	if _, ok := f.factory.(receiver.Factory); ok {
		in.connection, err = grpc.NewClient(in.endpoint("GRPC"), grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, in.connection.Close()) })
	}
	return in
}

func (in *instance) stop() {
	require.NoError(in.t, in.Shutdown(context.Background()))
}

func (in *instance) endpoint(protocol string) string {
	return in.logs.FilterMessage("Starting " + protocol + " server").All()[0].ContextMap()["endpoint"].(string)
}

// offer sends a batch with client metadata, given as keys and values in turn.
func (in *instance) offer(td ptrace.Traces, pairs ...string) error {
	ctx, headers := in.t.Context(), metadata.Pairs(pairs...)
	if in.connection != nil {
		_, err := ptraceotlp.NewGRPCClient(in.connection).Export(metadata.NewOutgoingContext(ctx, headers), ptraceotlp.NewExportRequestFromTraces(td))
		return err
	}
	next := in.Component.(consumer.Traces)
	if !next.Capabilities().MutatesData {
		td.MarkReadOnly() // As behind a fan-out.
	}
	return next.ConsumeTraces(client.NewContext(ctx, client.Info{Metadata: client.NewMetadata(headers)}), td)
}

func (in *instance) send(td ptrace.Traces, pairs ...string) {
	in.t.Helper()
	require.NoError(in.t, in.offer(td, pairs...))
}

type snapshot struct{ metricdata.ResourceMetrics }

func (in *instance) collect() (s snapshot) {
	require.NoError(in.t, in.metrics.Collect(in.t.Context(), &s.ResourceMetrics))
	return s
}

// sum adds up the points of a metric that have all the given attributes.
func (s snapshot) sum(name string, where ...attribute.KeyValue) (total int) {
	add := func(attributes attribute.Set, value int) {
		if !slices.ContainsFunc(where, func(want attribute.KeyValue) bool { return !slices.Contains(attributes.ToSlice(), want) }) {
			total += value
		}
	}
	for _, scope := range s.ScopeMetrics {
		for _, m := range scope.Metrics {
			if m.Name != name && m.Name != "otelcol_anomaly_"+name {
				continue
			}
			switch data := m.Data.(type) {
			case metricdata.Sum[int64]:
				for _, point := range data.DataPoints {
					add(point.Attributes, int(point.Value))
				}
			case metricdata.Sum[float64]:
				for _, point := range data.DataPoints {
					add(point.Attributes, int(point.Value))
				}
			case metricdata.Gauge[float64]:
				for _, point := range data.DataPoints {
					add(point.Attributes, int(point.Value))
				}
			}
		}
	}
	return total
}

func (in *instance) waitFor(what string, condition func() bool) {
	in.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(10 * time.Millisecond) {
		require.True(in.t, time.Now().Before(deadline), "gave up waiting for %s", what)
	}
}

// settle waits until every span that went in has been delivered or dropped.
func (in *instance) settle() {
	in.t.Helper()
	in.waitFor("the engine to empty", func() bool {
		s := in.collect()
		require.Equal(in.t, s.sum("spans_in"), s.sum("spans_out")+s.sum("spans_dropped")+s.sum("spans_held"))
		return s.sum("spans_held") == 0
	})
}

// attributeOf returns nil for an attribute that the span lacks.
func attributeOf(span ptrace.Span, key string) any {
	if value, ok := span.Attributes().Get(key); ok {
		return value.AsRaw()
	}
	return nil
}
