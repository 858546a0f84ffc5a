package main

import (
	"go.opentelemetry.io/collector/pdata/ptrace"

	"oddtrace.invalid/tests/harness"
)

// Paces, in spans a second, that tail_sampling can hold on two cores.
const (
	largeSpanBytes = 200
	largeSpanRate  = 50_000
	smallSpanRate  = 120_000
)

type workload struct {
	name, path    string
	spans, traces int
	rate          float64 // spans a second
}

func (w workload) tracesPerSecond() float64 { return w.rate * float64(w.traces) / float64(w.spans) }

func readWorkload(name, path string) (workload, error) {
	ledger, bytes := harness.Ledger{}, 0
	err := harness.ReadRecording(path, func(traces ptrace.Traces) {
		ledger.Add(traces)
		bytes += new(ptrace.ProtoMarshaler).TracesSize(traces)
	})
	w := workload{name, path, ledger.Spans(), len(ledger), smallSpanRate}
	if bytes > largeSpanBytes*w.spans {
		w.rate = largeSpanRate
	}
	return w, err
}
