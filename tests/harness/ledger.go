package harness

import (
	"iter"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Placed is a span with the resource and scope that it travels under.
type Placed struct {
	ptrace.Span
	Resource ptrace.ResourceSpans
	Scope    ptrace.ScopeSpans
}

// Spans visits every span of a request.
func Spans(traces ptrace.Traces) iter.Seq[Placed] {
	return func(yield func(Placed) bool) {
		for _, resource := range traces.ResourceSpans().All() {
			for _, scope := range resource.ScopeSpans().All() {
				for _, span := range scope.Spans().All() {
					if !yield(Placed{span, resource, scope}) {
						return
					}
				}
			}
		}
	}
}

// Trace is the spans seen of one trace, and what their anomaly.* attributes say.
type Trace struct {
	SpanIDs                   []pcommon.SpanID
	Start                     time.Time
	Score                     float64
	Judged, Detected, Partial bool
	KeptBy, Reason            string
	Service, Operation        string // of the culprit
	Explanation               string
}

// Ledger collects traces by their id in hex.
type Ledger map[string]*Trace

// ReadLedger collects the traces of an .otlp.zst file.
func ReadLedger(recording string) (Ledger, error) {
	ledger := Ledger{}
	return ledger, ReadRecording(recording, ledger.Add)
}

// Add enters every span of a request.
func (l Ledger) Add(traces ptrace.Traces) {
	for span := range Spans(traces) {
		id := span.TraceID().String()
		if l[id] == nil {
			l[id] = &Trace{Start: span.StartTimestamp().AsTime()}
		}
		l[id].add(span.Span)
	}
}

// Spans is the number entered, repeats included.
func (l Ledger) Spans() (count int) {
	for _, trace := range l {
		count += len(trace.SpanIDs)
	}
	return count
}

func (t *Trace) add(span ptrace.Span) {
	t.SpanIDs = append(t.SpanIDs, span.SpanID())
	for key, value := range span.Attributes().All() {
		switch key {
		case "anomaly.score":
			t.Score = max(t.Score, value.Double())
		case "anomaly.detected":
			t.Judged, t.Detected = true, t.Detected || value.Bool()
		case "anomaly.partial":
			t.Partial = true
		case "anomaly.kept_by":
			t.KeptBy = value.Str()
		case "anomaly.reason":
			t.Reason = value.Str()
		case "anomaly.culprit.service":
			t.Service = value.Str()
		case "anomaly.culprit.operation":
			t.Operation = value.Str()
		case "anomaly.explanation":
			t.Explanation = value.Str()
		}
	}
}
