// Package e2e tests the programs in dist/ as a user runs them. `make test-e2e` builds them first.
package e2e

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"oddtrace.invalid/tests/harness"
)

// Where the example configs put our components.
const (
	processor = "processors::anomaly"
	connector = "connectors::anomaly"
	receiver  = "receivers::anomaly_otlp"
)

// Flags of `oddtrace simulate`.
var (
	smallTraffic = []string{"--duration", "3m"}
	longOutage   = []string{"--rate", "5", "--duration", "35m", "--fault-at", "10m", "--fault-for", "25m"}
	healthyDay   = []string{"--rate", "5", "--duration", "24h", "--healthy", "--deploys"}
)

// Overlays for the example configs.
var annotate = harness.Inline("processors::anomaly::mode: annotate")

func shortWait(component string) string {
	return harness.Inline("%s::wait: {idle: 1s, max: 2s}", component)
}

func keepAll(component string) string {
	return harness.Inline("%s::keep: {normal_ratio: 1, max_per_problem: 0}", component)
}

// A replay at full speed puts a whole recording in the buffer at once.
func roomForAll(component string) string {
	return harness.Inline("%s::max_memory_mib: 4096", component)
}

var routineLines = regexp.MustCompile(".*\tinfo\t.*\n")

// watch ends a process with the test, and shows its log if the test failed.
func watch(t *testing.T, process *harness.Process) {
	t.Cleanup(func() {
		process.Kill()
		if t.Failed() {
			log := routineLines.ReplaceAllString(process.Log(), "")
			t.Log(log[max(0, len(log)-4000):])
		}
	})
}

func startCollector(t *testing.T, setup harness.Setup) *harness.Collector {
	t.Helper()
	setup.Dir = cmp.Or(setup.Dir, t.TempDir())
	collector, err := harness.StartCollector(t.Context(), setup)
	require.NoError(t, err)
	watch(t, collector.Process)
	return collector
}

// startExample runs a file of config/, with overlays, in front of a back end.
func startExample(t *testing.T, backend *harness.Backend, name string, overlays ...string) *harness.Collector {
	t.Helper()
	configs := append([]string{harness.Example(name), harness.PatientExporter}, overlays...)
	return startCollector(t, harness.Setup{Configs: configs, Backend: backend.Address})
}

func startBackend(t *testing.T, consume func(ptrace.Traces)) *harness.Backend {
	t.Helper()
	backend, err := harness.StartBackend(consume)
	require.NoError(t, err)
	t.Cleanup(backend.Stop)
	return backend
}

func dial(t *testing.T, collector *harness.Collector) harness.Client {
	t.Helper()
	client, err := harness.Dial(collector.Address)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

func replay(t *testing.T, recording string, collector *harness.Collector, flags ...string) {
	t.Helper()
	require.NoError(t, harness.Replay(t.Context(), recording, collector.Address, flags...))
}

// finish waits until every trace is decided and delivered, then stops the Collector.
func finish(t *testing.T, collector *harness.Collector) harness.Metrics {
	t.Helper()
	metrics, err := collector.Drain(t.Context())
	require.NoError(t, err)
	require.Zero(t, metrics.Unaccounted())
	require.NoError(t, collector.Stop())
	return metrics
}

func simulate(t *testing.T, flags ...string) (recording, labels string) {
	t.Helper()
	recording, labels, err := harness.Simulate(t.Context(), t.TempDir(), flags...)
	require.NoError(t, err)
	return recording, labels
}

// smallRecording is enough simulated traffic to warm the baselines.
func smallRecording(t *testing.T) string {
	t.Helper()
	recording, _ := simulate(t, smallTraffic...)
	return recording
}

func recordingOrSimulated(t *testing.T, name string) string {
	t.Helper()
	recording, found := harness.Recording(name)
	if !found {
		recording, _ = simulate(t)
	}
	return recording
}

func readLedger(t *testing.T, recording string) harness.Ledger {
	t.Helper()
	ledger, err := harness.ReadLedger(recording)
	require.NoError(t, err)
	return ledger
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func writeFile(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	stdout, err := harness.Run(t.Context(), program, args...)
	require.NoError(t, err, "%s", stdout)
	return stdout
}

func oddtrace(t *testing.T, args ...string) []byte {
	t.Helper()
	return run(t, harness.Path("dist/bin/oddtrace"), args...)
}

// needProgram skips a test whose system package is missing, except in CI.
func needProgram(t *testing.T, name string) {
	t.Helper()
	_, err := exec.LookPath(name)
	if err != nil && os.Getenv("CI") == "" {
		t.Skipf("%s is not installed", name)
	}
	require.NoError(t, err)
}
