// Package core runs an engine inside a Collector. It is all that the processor,
// the connector and the receiver have in common.
package core

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

// Settings is what a front end knows about its place in the Collector.
type Settings struct {
	component.TelemetrySettings
	Kind     component.Kind
	ID       component.ID
	FrontEnd liboddtrace.FrontEnd
	// Keys holds the shared configuration keys, as the user wrote them.
	Keys map[string]any
	// Dropped is set only for liboddtrace.KeptAndDropped.
	Kept, Dropped consumer.Traces
}

// Core is a component that consumes traces.
type Core struct {
	set      Settings
	cfg      config
	rules    rules
	annotate bool
	refusals *throttledLog

	running atomic.Pointer[running] // nil before Start and after Shutdown
}

// running is what exists between Start and Shutdown.
type running struct {
	engine     *liboddtrace.Engine
	baselines  *baselines
	telemetry  *telemetry
	routes     []*route
	stopChores context.CancelFunc
	chores     sync.WaitGroup
}

// New starts nothing, since `validate` calls it too.
func New(set Settings) (*Core, error) {
	cfg, err := parseConfig(set.Keys, set.FrontEnd)
	if err != nil {
		return nil, err
	}
	rules, err := newRules(cfg.Rules, set.TelemetrySettings)
	if err != nil {
		return nil, err
	}
	return &Core{
		set: set, cfg: cfg, rules: rules,
		annotate: set.FrontEnd == liboddtrace.ByMode && cfg.Mode != "sample",
		refusals: newThrottledLog(set.Logger),
	}, nil
}

// Start implements component.Component.
func (c *Core) Start(ctx context.Context, host component.Host) error {
	store, err := findStorage(host, c.cfg.storage)
	if err != nil {
		return err
	}
	engine, err := liboddtrace.NewEngine(c.cfg.encoded, c.set.FrontEnd)
	if err != nil {
		return err
	}
	if c.set.Kind != component.KindReceiver || len(c.rules) > 0 {
		ballast() // Every span is decoded.
	}
	who := identify(c.set.Kind, c.set.ID, host)
	r := &running{engine: engine}
	if r.telemetry, err = startTelemetry(c.set.MeterProvider, who, engine.Stats); err != nil {
		engine.Free()
		return err
	}
	health := &health{host: host, log: newThrottledLog(c.set.Logger)}
	r.baselines = &baselines{who: who, engine: engine, health: health, logger: withoutStacks(c.set.Logger)}
	r.baselines.restore(ctx, store)

	r.routes = append(r.routes, startRoute(engine, liboddtrace.Kept, c.set.Kept, c.set.Logger))
	if c.set.Dropped != nil {
		r.routes = append(r.routes, startRoute(engine, liboddtrace.Dropped, c.set.Dropped, c.set.Logger))
	}

	ctx, r.stopChores = context.WithCancel(context.WithoutCancel(ctx))
	r.every(ctx, healthInterval, func() {
		if stats, err := engine.Stats(); err == nil {
			health.checkScoring(stats)
		}
	})
	if r.baselines.storage != nil {
		r.every(ctx, saveInterval, func() { r.baselines.save(context.WithoutCancel(ctx)) })
	}
	c.running.Store(r)
	return nil
}

func (r *running) every(ctx context.Context, interval time.Duration, chore func()) {
	r.chores.Go(func() {
		for sleep(ctx, interval); ctx.Err() == nil; sleep(ctx, interval) {
			chore()
		}
	})
}

// Shutdown decides and delivers all that is pending. Spans it must leave behind
// are logged and not returned as an error, which would turn a reload into an exit.
func (c *Core) Shutdown(ctx context.Context) error {
	r := c.running.Swap(nil)
	if r == nil {
		return nil
	}
	r.stopChores()
	r.chores.Wait()
	r.engine.Close()
	r.baselines.close(context.WithoutCancel(ctx)) // First, in case the process is killed while it drains.

	var routes sync.WaitGroup
	for _, route := range r.routes {
		routes.Go(func() { route.drain(ctx) })
	}
	routes.Wait()
	r.telemetry.stop()
	r.engine.Free()
	return nil
}

// Capabilities implements consumer.Traces. The engine works on its own copy.
func (*Core) Capabilities() consumer.Capabilities {
	return consumer.Capabilities{MutatesData: false}
}

// ConsumeTraces admits or refuses a whole batch. In annotate mode, a batch that
// the engine cannot take goes on unscored.
func (c *Core) ConsumeTraces(ctx context.Context, td ptrace.Traces) error {
	otlp, err := new(ptrace.ProtoMarshaler).MarshalTraces(td)
	if err == nil {
		_, err = c.push(ctx, otlp, c.rules.match(ctx, td))
	}
	if err != nil && c.annotate {
		c.refusals.warn("Passing spans on unscored", zap.Error(err))
		return c.set.Kept.ConsumeTraces(ctx, td)
	}
	return c.refusal(err)
}

// ConsumeOTLP is ConsumeTraces for an encoded ExportTraceServiceRequest, which it
// decodes only for `rules`. It keeps no reference to otlp, and returns the span count.
func (c *Core) ConsumeOTLP(ctx context.Context, otlp []byte) (int, error) {
	var matches []uint16
	if len(c.rules) > 0 {
		request := ptraceotlp.NewExportRequest()
		if err := request.UnmarshalProto(otlp); err != nil {
			return 0, c.refusal(fmt.Errorf("%w: %w", liboddtrace.ErrMalformed, err))
		}
		matches = c.rules.match(ctx, request.Traces())
	}
	spans, err := c.push(ctx, otlp, matches)
	return spans, c.refusal(err)
}

func (c *Core) push(ctx context.Context, otlp []byte, matches []uint16) (int, error) {
	r := c.running.Load()
	if r == nil {
		return 0, liboddtrace.ErrClosed
	}
	tenant, err := tenantOf(ctx, c.cfg.MetadataKeys)
	if err != nil {
		return 0, err
	}
	return r.engine.Push(tenant, otlp, matches)
}

// refusal gives err the gRPC status that tells a sender whether to try again.
func (c *Core) refusal(err error) error {
	if err == nil {
		return nil
	}
	c.refusals.warn("Refusing spans", zap.Error(err))
	switch {
	case errors.Is(err, liboddtrace.ErrMalformed): // The code that the otlp receiver gives.
		return consumererror.NewPermanent(status.Error(codes.Internal, err.Error()))
	case errors.Is(err, liboddtrace.ErrTooLarge), errors.Is(err, errTenantTooLarge):
		return consumererror.NewPermanent(status.Error(codes.InvalidArgument, err.Error()))
	default:
		return status.Error(codes.Unavailable, err.Error())
	}
}
