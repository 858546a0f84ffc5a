package core

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"

	"oddtrace.invalid/anomaly/internal/liboddtrace"
)

const (
	// A busy engine has output every 40 ms, and it is to leave within 100 ms of falling due.
	pollInterval = 25 * time.Millisecond
	polls        = 8
	// A full exporter queue often has room again within milliseconds, so retries start early.
	firstRetryDelay = 10 * time.Millisecond
	maxRetryDelay   = time.Second
	// At shutdown a route is given up once it has taken nothing for this long.
	stallLimit = 10 * time.Second
)

// route carries one of the engine's output queues to a consumer, a batch at a time.
// A batch stays in the engine until it is delivered, so a stall counts against the memory cap.
type route struct {
	id     liboddtrace.Route
	next   consumer.Traces
	logger *zap.Logger

	retries, rejections *throttledLog

	giveUp    context.CancelFunc
	progress  chan struct{} // signalled after each batch
	done      chan struct{}
	abandoned int // spans; read it after done
}

func startRoute(engine *liboddtrace.Engine, id liboddtrace.Route, next consumer.Traces, logger *zap.Logger) *route {
	logger = withoutStacks(logger).With(zap.Stringer("route", id))
	ctx, cancel := context.WithCancel(context.Background())
	r := &route{
		id: id, next: next, logger: logger,
		retries: newThrottledLog(logger), rejections: newThrottledLog(logger),
		giveUp: cancel, progress: make(chan struct{}, 1), done: make(chan struct{}),
	}
	go r.run(ctx, engine)
	return r
}

func (r *route) run(ctx context.Context, engine *liboddtrace.Engine) {
	defer close(r.done)
	for {
		err := r.deliverNext(ctx, engine)
		switch {
		case errors.Is(err, liboddtrace.ErrClosed), err != nil && ctx.Err() != nil:
			return
		case err != nil:
			r.retries.warn("Cannot take decided spans from the engine; will retry", zap.Error(err))
			sleep(ctx, maxRetryDelay)
			continue
		}
		select {
		case r.progress <- struct{}{}:
		default:
		}
	}
}

// deliverNext polls for a while before it blocks. A call that blocks in the library
// makes Go's monitor thread spin for 10 ms, which under load would be all the time.
func (r *route) deliverNext(ctx context.Context, engine *liboddtrace.Engine) error {
	deliver := func(output liboddtrace.Output) liboddtrace.Outcome { return r.deliver(ctx, output) }
	for range polls {
		if err := engine.Poll(r.id, deliver); !errors.Is(err, liboddtrace.ErrEmpty) {
			return err
		}
		sleep(ctx, pollInterval)
	}
	return engine.Next(r.id, deliver)
}

func (r *route) deliver(ctx context.Context, output liboddtrace.Output) liboddtrace.Outcome {
	for delay := firstRetryDelay; ctx.Err() == nil; delay = min(2*delay, maxRetryDelay) {
		err := r.send(ctx, output)
		switch {
		case err == nil:
			return liboddtrace.Delivered
		case ctx.Err() != nil:
		case !retryable(err):
			r.rejections.warn("Dropping spans that the next component rejected for good", zap.Int("spans", output.Spans), zap.Error(err))
			return liboddtrace.Rejected
		default:
			r.retries.warn("The next component refused spans; will retry", zap.Int("spans", output.Spans), zap.Error(err))
			sleep(ctx, delay/2+rand.N(delay/2))
		}
	}
	r.abandoned += output.Spans
	return liboddtrace.Abandoned
}

// send decodes afresh each time, since a consumer owns what it was given even when it fails.
func (r *route) send(ctx context.Context, output liboddtrace.Output) error {
	td, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(output.OTLP)
	if err != nil {
		return consumererror.NewPermanent(err)
	}
	if ctx, err = withTenant(ctx, output.Tenant); err != nil {
		return consumererror.NewPermanent(err)
	}
	// A consumer that ignores its context must not hold up shutdown.
	result := make(chan error, 1)
	go func() { result <- r.next.ConsumeTraces(ctx, td) }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// retryable reports whether any consumer behind a fan-out could still take the batch.
func retryable(err error) bool {
	if fanOut, ok := err.(interface{ Unwrap() []error }); ok {
		return slices.ContainsFunc(fanOut.Unwrap(), retryable)
	}
	return !consumererror.IsPermanent(err)
}

// drain waits until the closed engine has nothing left for the route, or the route stalls.
func (r *route) drain(ctx context.Context) {
	for draining := true; draining; {
		draining = false
		select {
		case <-r.progress:
			draining = true
		case <-r.done:
		case <-time.After(stallLimit):
		case <-ctx.Done():
		}
	}
	r.giveUp()
	<-r.done
	if r.abandoned > 0 {
		r.logger.Error("Shutting down with spans that the next component did not take", zap.Int("spans", r.abandoned))
	}
}

func sleep(ctx context.Context, delay time.Duration) {
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
}
