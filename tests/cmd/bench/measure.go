package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"oddtrace.invalid/tests/harness"
)

const (
	acceptedSpans = "otelcol_receiver_accepted_spans"
	peerDecisions = "otelcol_processor_tail_sampling_global_count_traces_sampled"
	peerEvictions = "otelcol_processor_tail_sampling_sampling_trace_dropped_too_early"

	// A paced run counts only if the Collector took the load at this share of the pace.
	keptPace = 0.9
	// The flat-out rate is read over this long, once the first traces have fallen due.
	flatOutWindow = 5 * time.Second
	// How much room the peer gets when flat out, as a multiple of the paced rate.
	flatOutRoom = 20
)

// errFellBehind is a result about the row, where any other error is a fault in the run.
var errFellBehind = errors.New("fell behind")

// result is one run, paced or flat out. The figures of the other kind are 0.
type result struct {
	Recording, Row string
	Round          int
	Rate           float64 // the pace, in spans a second
	CPU            float64 // nanoseconds a span
	Memory         float64 // peak resident MiB above idle
	Kept           float64 // share of spans
	Prompt         float64 // share of our decisions made within 100 ms of falling due
	Sustained      float64 // spans a second, flat out
}

func (r result) String() string {
	if r.Sustained > 0 {
		return harness.Sprintf("%.0f spans a second", r.Sustained)
	}
	return harness.Sprintf("%6.0f ns a span, %5.0f MiB, kept %.1f%%", r.CPU, r.Memory, 100*r.Kept)
}

func (r row) replay(ctx context.Context, w workload, collector *harness.Collector, flags ...string) error {
	if r.gzip {
		flags = append(flags, "--gzip")
	}
	return harness.Replay(ctx, w.path, collector.Address, flags...)
}

// checkRoom fails a run in which a sampler saved itself work for lack of room.
func (r row) checkRoom(metrics harness.Metrics) error {
	early := metrics.Sum(peerEvictions)
	if !r.defaults {
		early += float64(metrics.Anomaly("traces_early") + metrics.Anomaly("spans_bypassed"))
	}
	if early > 0 {
		return fmt.Errorf("%w: %.0f traces had no room", errFellBehind, early)
	}
	return nil
}

// paced charges the row for all the CPU from the first span sent to the last decision.
func (r row) paced(ctx context.Context, w workload, collector *harness.Collector, duration time.Duration) (result, error) {
	loops := int(math.Ceil(duration.Seconds() * w.rate / float64(w.spans)))
	spans, traces := loops*w.spans, loops*w.traces
	idle, err := collector.Usage()
	if err != nil {
		return result{}, err
	}
	start := time.Now()
	if err := r.replay(ctx, w, collector, "--rate", fmt.Sprint(w.rate), "--loops", fmt.Sprint(loops)); err != nil {
		return result{}, err
	}
	if reached := float64(spans) / time.Since(start).Seconds(); reached < keptPace*w.rate {
		return result{}, fmt.Errorf("%w: took %.0f spans a second", errFellBehind, reached)
	}

	// Scrapes cost CPU too, so none is made before the last trace can be due.
	if r.sampler != noSampler {
		if err := harness.Sleep(ctx, hold); err != nil {
			return result{}, err
		}
	}
	metrics, err := collector.AwaitMetrics(ctx, "the last decision", func(m harness.Metrics) bool {
		if r.sampler == tailSampling {
			return int(m.Sum(peerDecisions)+m.Sum(peerEvictions)) >= traces
		}
		return m.Anomaly("spans_held") == 0
	})
	if err != nil {
		return result{}, err
	}
	used, err := collector.Usage()
	measured := result{
		Rate:   w.rate,
		CPU:    (used.CPUSeconds - idle.CPUSeconds) * 1e9 / float64(spans),
		Memory: used.PeakMiB - idle.ResidentMiB,
		Kept:   1,
	}
	switch {
	case r.ours():
		if scored := metrics.Anomaly("traces_scored"); scored != traces {
			return result{}, fmt.Errorf("%d traces were sent and %d scored", traces, scored)
		}
		measured.Kept = float64(metrics.Anomaly("spans_out")) / float64(spans)
		measured.Prompt = float64(metrics.Anomaly("decision_lag_seconds_bucket", "le=0.1")) /
			float64(max(1, metrics.Anomaly("decision_lag_seconds_bucket", "le=+Inf")))
	case r.sampler == tailSampling:
		measured.Kept = metrics.Sum(peerDecisions, "sampled=true") / float64(traces)
	}
	return measured, errors.Join(err, r.checkRoom(metrics))
}

// flatOut sends as fast as the Collector accepts.
func (r row) flatOut(ctx context.Context, w workload, collector *harness.Collector) (result, error) {
	sending, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(r.replay(sending, w, collector, "--loops", "100000")) }()
	scrapeAfter := func(wait time.Duration) (harness.Metrics, time.Time, error) {
		if harness.Sleep(sending, wait) != nil {
			return nil, time.Time{}, context.Cause(sending)
		}
		metrics, err := collector.Metrics(ctx)
		return metrics, time.Now(), err
	}
	settling := 2 * time.Second
	if r.sampler != noSampler {
		settling += hold
	}
	before, start, beforeErr := scrapeAfter(settling)
	after, end, afterErr := scrapeAfter(flatOutWindow)
	spans := after.Sum(acceptedSpans) - before.Sum(acceptedSpans)
	if r.ours() {
		// Our intake does not wait for decisions, so it could run ahead of them for a while.
		spans = min(spans, float64(after.Anomaly("spans_decided")-before.Anomaly("spans_decided")))
	}
	return result{Sustained: spans / end.Sub(start).Seconds()}, errors.Join(beforeErr, afterErr, r.checkRoom(after))
}
