// Command demo streams traces through a real Collector and shows what it kept, and why.
package main

import (
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"oddtrace.invalid/tests/harness"
)

var (
	traces = flag.String("traces", "", "a file or folder of traces; simulated traffic by default")
	jaeger = flag.String("jaeger", "", "HOST or HOST:PORT of a Jaeger that also gets the kept traces, over OTLP/gRPC")
)

func main() {
	flag.Parse()
	harness.Main(run)
}

func run(ctx context.Context) (err error) {
	const outputs = "target/demo"
	dir := harness.Path(outputs)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	recording, labels := *traces, ""
	if recording == "" {
		harness.Say("Simulating a web shop, and breaking it now and then.")
		if recording, labels, err = harness.Simulate(ctx, dir); err != nil {
			return err
		}
	}

	// The limit on each problem counts traces a second, and here hours pass in seconds.
	configs := []string{harness.Example("quickstart.yaml"), harness.Inline("processors::anomaly::keep::max_per_problem: 0")}
	jaegerHost, jaegerPort := splitJaeger(*jaeger)
	if *jaeger != "" {
		endpoint := net.JoinHostPort(jaegerHost, jaegerPort)
		connection, err := new(net.Dialer).DialContext(ctx, "tcp", endpoint)
		if err != nil {
			return fmt.Errorf("cannot reach Jaeger's OTLP/gRPC port: %w", err)
		}
		_ = connection.Close()
		configs = append(configs,
			harness.Inline("exporters::otlp_grpc: {endpoint: %q, tls: {insecure: true}, sending_queue: {enabled: false}}", endpoint),
			harness.Inline("service::pipelines::traces::exporters: [file, otlp_grpc]"))
	}
	collector, err := harness.StartCollector(ctx, harness.Setup{Dir: dir, Configs: configs})
	if err != nil {
		return err
	}
	defer collector.Kill()

	harness.Say("Streaming into otelcol-oddtrace on %s, which knows nothing about this system.", collector.Address)
	if err := harness.Replay(ctx, recording, collector.Address); err != nil {
		return err
	}
	harness.Say("Waiting for the last traces to go quiet.")
	metrics, err := collector.Drain(ctx)
	if err != nil {
		return err
	}
	if err := collector.Stop(); err != nil {
		return err
	}

	kept := harness.Ledger{}
	if err := harness.ReadJSONLines(filepath.Join(dir, "kept.jsonl"), kept.Add); err != nil {
		return err
	}
	showTotals(metrics, kept)
	problems := groupProblems(kept)
	showProblems(problems)
	if labels != "" {
		if err := showTruth(labels, kept); err != nil {
			return err
		}
	}
	harness.Say("\nThe kept traces are in %s/kept.jsonl.", outputs)
	if *jaeger != "" && len(problems) > 0 {
		harness.Say("In Jaeger: %s", searchLink(jaegerHost, problems[0]))
	}
	harness.Say("For a page with waterfalls: dist/bin/oddtrace report %s --out report.html",
		strings.TrimPrefix(recording, harness.Path(".")+"/"))
	return nil
}

func splitJaeger(address string) (host, port string) {
	if host, port, err := net.SplitHostPort(address); err == nil {
		return host, port
	}
	return address, "4317"
}
