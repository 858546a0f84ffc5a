package main

import (
	"fmt"
	"time"

	"oddtrace.invalid/tests/harness"
)

// hold is how long both samplers keep a trace before they decide.
const hold = 7 * time.Second

// unmatchedRules are both evaluated on every span, and leave the share that is kept as it is.
const unmatchedRules = `rules: [
	{name: probes, when: 'span.attributes["url.path"] == "/no/such/probe"', ratio: 0},
	{name: noisy, when: 'resource.attributes["service.name"] == "no-such-service"', mute: true}]`

type sampler int

const (
	noSampler sampler = iota
	tailSampling
	anomalyProcessor
	anomalyConnector
	anomalyReceiver
)

// row is one way to run the Collector.
type row struct {
	name, label string
	sampler     sampler
	gogc        int // 0 leaves Go's default
	shards      int
	pooling     bool
	gzip        bool
	annotate    bool
	rules       bool
	defaults    bool // our own waits and memory cap, in place of the peer's hold time and no cap
}

// Ours come before the peer's, which keep the share of spans that ours kept.
var allRows = []row{
	{name: "none", label: "no sampler"},
	{name: "receiver", label: "anomaly_otlp receiver", sampler: anomalyReceiver},
	{name: "sample", label: "anomaly processor, sample", sampler: anomalyProcessor},
	{name: "connector", label: "anomaly connector", sampler: anomalyConnector},
	{name: "annotate", label: "anomaly processor, annotate", sampler: anomalyProcessor, annotate: true},
	{name: "receiver-defaults", label: "anomaly_otlp, default settings", sampler: anomalyReceiver, defaults: true},
	{name: "sample-defaults", label: "sample, default settings", sampler: anomalyProcessor, defaults: true},
	{name: "receiver-rules", label: "anomaly_otlp, two rules", sampler: anomalyReceiver, rules: true},
	{name: "sample-rules", label: "sample, two rules", sampler: anomalyProcessor, rules: true},
	{name: "tail", label: "tail_sampling", sampler: tailSampling},
	{name: "tail-gogc25", label: "tail_sampling, GOGC=25", sampler: tailSampling, gogc: 25},
	{name: "tail-gogc400", label: "tail_sampling, GOGC=400", sampler: tailSampling, gogc: 400},
	{name: "tail-shards", label: "tail_sampling, GOGC=400, 2 shards", sampler: tailSampling, gogc: 400, shards: 2},
	{name: "tail-pooling", label: "tail_sampling, GOGC=400, pooling", sampler: tailSampling, gogc: 400, pooling: true},
	{name: "receiver-gzip", label: "gzip: anomaly_otlp", sampler: anomalyReceiver, gzip: true},
	{name: "sample-gzip", label: "gzip: sample", sampler: anomalyProcessor, gzip: true},
	{name: "tail-gzip", label: "gzip: tail_sampling, GOGC=400, 2 shards", sampler: tailSampling, gogc: 400, shards: 2, gzip: true},
}

// headlineRows are all that the ratios need: ours, and the peer at its fastest and its smallest.
const headlineRows = "none,receiver,sample,tail-gogc25,tail-shards"

func (r row) ours() bool { return r.sampler >= anomalyProcessor }

// setup configures the row for a number of traces a second, with the peer keeping the given share.
func (r row) setup(dir string, tracesPerSecond, share float64) harness.Setup {
	const protocols = `protocols: {grpc: {endpoint: "${env:OTLP_GRPC_ENDPOINT}"}}`
	settings := fmt.Sprintf("wait: {idle: %s, max: %s}, max_memory_mib: 8192", hold, hold)
	if r.defaults {
		settings = ""
	}
	if r.rules {
		settings += ", " + unmatchedRules
	}
	setup := harness.Setup{Dir: dir, Configs: []string{
		harness.Inline("{receivers::otlp: {%s}, exporters::nop: {}, service::pipelines::traces: {receivers: [otlp], exporters: [nop]}}", protocols),
	}}
	add := func(format string, args ...any) {
		setup.Configs = append(setup.Configs, harness.Inline(format, args...))
	}
	switch r.sampler {
	case tailSampling:
		// Decided traces stay until they are pushed out, so spare room costs the peer memory.
		const spare = 1.5
		add(`processors::tail_sampling: {decision_wait: %s, num_traces: %.0f, expected_new_traces_per_sec: %.0f, num_shards: %d,
			policies: [{name: share, type: probabilistic, probabilistic: {sampling_percentage: %f}}]}`,
			hold, spare*tracesPerSecond*(hold+time.Second).Seconds(), tracesPerSecond, max(r.shards, 1), 100*share)
		add("service::pipelines::traces::processors: [tail_sampling]")
	case anomalyProcessor:
		mode := "sample"
		if r.annotate {
			mode = "annotate"
		}
		add("processors::anomaly: {mode: %s, %s}", mode, settings)
		add("service::pipelines::traces::processors: [anomaly]")
	case anomalyConnector:
		add("connectors::anomaly: {kept: [traces/kept], %s}", settings)
		add("service::pipelines: {traces: {exporters: [anomaly]}, traces/kept: {receivers: [anomaly], exporters: [nop]}}")
	case anomalyReceiver:
		add("receivers::anomaly_otlp: {%s, %s}", protocols, settings)
		add("service::pipelines::traces::receivers: [anomaly_otlp]")
	}
	if r.gogc != 0 {
		setup.Env = []string{fmt.Sprint("GOGC=", r.gogc)}
	}
	if r.pooling {
		setup.Flags = []string{"--feature-gates=pdata.useProtoPooling"}
	}
	return setup
}
