package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"

	"oddtrace.invalid/tests/harness"
)

// grade has the independent grader judge the scores of a labelled recording.
func grade(t *testing.T, name, scores string) map[string]any {
	t.Helper()
	grader, _ := harness.Shared("tools/grade.py")
	labels, _ := harness.Shared("data/" + name + ".labels.csv")
	var figures map[string]any
	require.NoError(t, json.Unmarshal(run(t, "python3", grader, writeFile(t, t.TempDir(), "scores.csv", scores), labels), &figures))
	return figures
}

func TestDetectionOnLabelledRecordings(t *testing.T) {
	var limits map[string]struct {
		AtLeast map[string]float64 `json:"at_least"`
		AtMost  map[string]float64 `json:"at_most"`
	}
	require.NoError(t, yaml.UnmarshalStrict([]byte(readFile(t, "testdata/detection-limits.yaml")), &limits))
	for _, name := range slices.Sorted(maps.Keys(limits)) {
		recording, found := harness.Recording(name)
		if !found {
			t.Skipf("%s is absent", recording)
		}
		offline := grade(t, name, string(oddtrace(t, "score", recording, "--format", "csv")))

		t.Run(name+" is within its limits", func(t *testing.T) {
			t.Log(offline)
			for figure, floor := range limits[name].AtLeast {
				assert.GreaterOrEqual(t, offline[figure], floor, figure)
			}
			for figure, ceiling := range limits[name].AtMost {
				assert.LessOrEqual(t, offline[figure], ceiling, figure)
			}
		})

		t.Run(name+" is the same out of a Collector at full speed", func(t *testing.T) {
			received := harness.Ledger{}
			backend := startBackend(t, received.Add)
			collector := startExample(t, backend, "sample.yaml", annotate, roomForAll(processor),
				harness.Inline("exporters::otlp_grpc/jaeger::compression: none"))
			replay(t, recording, collector)
			finish(t, collector)
			backend.Stop()

			var scores strings.Builder
			scores.WriteString("trace_id,score,anomalous,culprit_service\n")
			for id, trace := range received {
				fmt.Fprintf(&scores, "%s,%g,%t,%s\n", id, trace.Score, trace.Detected, trace.Service)
			}
			live := grade(t, name, scores.String())
			t.Log(live)
			for _, figure := range []string{"recall_at_1pct", "flag_recall", "flag_false_alarms"} {
				assert.InDelta(t, offline[figure], live[figure], 0.02, figure)
			}
		})
	}
}
