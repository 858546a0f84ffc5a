package harness

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"syscall"
)

const readyMessage = "Everything is ready"

// Example names a file in config/, for Setup.Configs.
func Example(name string) string { return Path("config/" + name) }

// Inline turns YAML text, in which :: nests keys, into an entry of Setup.Configs.
func Inline(format string, args ...any) string { return "yaml:" + fmt.Sprintf(format, args...) }

// PatientExporter makes the examples' Jaeger exporter retry soon and never time out, so that a
// busy machine cannot make it send a request twice.
var PatientExporter = Inline(
	"exporters::otlp_grpc/jaeger: {timeout: 0s, retry_on_failure: {initial_interval: 100ms, max_interval: 1s}}")

// Setup says how to run a Collector.
type Setup struct {
	Dir     string   // the working directory, which also gets the log
	Configs []string // merged in order
	Backend string   // where the examples' Jaeger exporter sends
	Address string   // of the OTLP/gRPC receiver; a free one by default
	Binary  string   // dist/bin/otelcol-oddtrace by default
	Env     []string
	Flags   []string
}

// Collector is a running OpenTelemetry Collector.
type Collector struct {
	*Process
	Address        string // OTLP/gRPC
	MetricsAddress string // its own telemetry, for Prometheus
}

// StartCollector returns once the Collector accepts spans. Each port of the examples is moved to
// a free one.
func StartCollector(ctx context.Context, setup Setup) (*Collector, error) {
	c := &Collector{Address: cmp.Or(setup.Address, FreeAddress()), MetricsAddress: FreeAddress()}
	host, port, err := net.SplitHostPort(c.MetricsAddress)
	if err != nil {
		return nil, err
	}
	var args []string
	for _, config := range setup.Configs {
		args = append(args, "--config", config)
	}
	args = append(args, "--config",
		Inline("service::telemetry::metrics::readers: [pull: {exporter: {prometheus: {host: %s, port: %s}}}]", host, port))
	env := []string{
		"OTLP_GRPC_ENDPOINT=" + c.Address,
		"OTLP_HTTP_ENDPOINT=" + FreeAddress(),
		"HEALTH_ENDPOINT=" + FreeAddress(),
		"SPAN_METRICS_ENDPOINT=" + FreeAddress(),
		"JAEGER_ENDPOINT=" + cmp.Or(setup.Backend, FreeAddress()),
	}
	binary := cmp.Or(setup.Binary, Path("dist/bin/otelcol-oddtrace"))
	if c.Process, err = Start(setup.Dir, append(env, setup.Env...), binary, append(args, setup.Flags...)...); err != nil {
		return nil, err
	}
	if err := c.AwaitLog(ctx, readyMessage, 1); err != nil {
		c.Kill()
		return nil, err
	}
	return c, nil
}

// Reload sends SIGHUP and waits for the new pipelines.
func (c *Collector) Reload(ctx context.Context) error {
	starts := strings.Count(c.Log(), readyMessage)
	if err := c.cmd.Process.Signal(syscall.SIGHUP); err != nil {
		return err
	}
	return c.AwaitLog(ctx, readyMessage, starts+1)
}

// Metrics scrapes the Collector's own telemetry.
func (c *Collector) Metrics(ctx context.Context) (Metrics, error) {
	return Scrape(ctx, c.MetricsAddress)
}

// AwaitMetrics returns the first scrape that satisfies done.
func (c *Collector) AwaitMetrics(ctx context.Context, what string, done func(Metrics) bool) (metrics Metrics, err error) {
	err = Await(ctx, what, func() (bool, error) {
		metrics, err = c.Metrics(ctx)
		return err == nil && done(metrics), err
	})
	return metrics, err
}

// Drain waits until the engine holds no span.
func (c *Collector) Drain(ctx context.Context) (Metrics, error) {
	return c.AwaitMetrics(ctx, "the engine to drain", func(m Metrics) bool {
		return m.Anomaly("spans_in") > 0 && m.Anomaly("spans_held") == 0
	})
}

var abandonedMessage = regexp.MustCompile(`Shutting down with spans .*"spans": (\d+)`)

// Abandoned is the number of spans that the log says were left undelivered at a stop or a reload.
func (c *Collector) Abandoned() (spans int) {
	for _, match := range abandonedMessage.FindAllStringSubmatch(c.Log(), -1) {
		count, _ := strconv.Atoi(match[1])
		spans += count
	}
	return spans
}
