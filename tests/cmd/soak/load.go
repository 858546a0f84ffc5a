package main

import (
	"context"
	"encoding/binary"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/sync/errgroup"

	"oddtrace.invalid/tests/harness"
)

const requestsInFlight = 16

// load sends a recording round and round. Unlike `oddtrace replay` it never retries, so refusals
// cannot slow it down, and it knows at any moment exactly what was accepted.
type load struct {
	requests          []ptrace.Traces
	length            pcommon.Timestamp
	sent              int // requests
	accepted, refused atomic.Int64
}

func readLoad(recording string) (*load, error) {
	l, first, last := &load{}, ^pcommon.Timestamp(0), pcommon.Timestamp(0)
	err := harness.ReadRecording(recording, func(traces ptrace.Traces) {
		l.requests = append(l.requests, traces)
		for span := range harness.Spans(traces) {
			first, last = min(first, span.StartTimestamp()), max(last, span.EndTimestamp())
		}
	})
	l.length = last - first
	return l, err
}

// next gives each round new trace ids and later times.
func (l *load) next() ptrace.Traces {
	traces, round := ptrace.NewTraces(), uint64(l.sent/len(l.requests))
	l.requests[l.sent%len(l.requests)].CopyTo(traces)
	l.sent++
	for span := range harness.Spans(traces) {
		id, shift := span.TraceID(), pcommon.Timestamp(round)*l.length
		binary.BigEndian.PutUint64(id[:], binary.BigEndian.Uint64(id[:])+round)
		span.SetTraceID(id)
		span.SetStartTimestamp(span.StartTimestamp() + shift)
		span.SetEndTimestamp(span.EndTimestamp() + shift)
	}
	return traces
}

// offer sends at a steady number of spans a second.
func (l *load) offer(ctx context.Context, client harness.Client, rate float64, duration time.Duration) error {
	senders, ctx := errgroup.WithContext(ctx)
	senders.SetLimit(requestsInFlight)
	start, offered := time.Now(), 0
	for time.Since(start) < duration {
		due := start.Add(time.Duration(float64(offered) / rate * float64(time.Second)))
		if err := harness.Sleep(ctx, time.Until(due)); err != nil {
			senders.Go(func() error { return err })
			break
		}
		traces := l.next()
		spans := traces.SpanCount()
		offered += spans
		senders.Go(func() error {
			switch err := client.Send(ctx, traces); {
			case err == nil:
				l.accepted.Add(int64(spans))
			case harness.Retryable(err):
				l.refused.Add(int64(spans))
			default:
				return err
			}
			return nil
		})
	}
	return senders.Wait()
}
