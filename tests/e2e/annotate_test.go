package e2e

import (
	"crypto/sha256"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"oddtrace.invalid/tests/harness"
)

// fingerprints counts spans by all that they carry, resource and scope included, but our attributes.
type fingerprints map[[sha256.Size]byte]int

func (f fingerprints) add(t *testing.T) func(ptrace.Traces) {
	return func(traces ptrace.Traces) {
		for span := range harness.Spans(traces) {
			alone := ptrace.NewTraces()
			resource := alone.ResourceSpans().AppendEmpty()
			span.Resource.Resource().CopyTo(resource.Resource())
			resource.SetSchemaUrl(span.Resource.SchemaUrl())
			scope := resource.ScopeSpans().AppendEmpty()
			span.Scope.Scope().CopyTo(scope.Scope())
			scope.SetSchemaUrl(span.Scope.SchemaUrl())
			span.CopyTo(scope.Spans().AppendEmpty())
			scope.Spans().At(0).Attributes().RemoveIf(func(key string, _ pcommon.Value) bool {
				return strings.HasPrefix(key, "anomaly.")
			})
			encoded, err := new(ptrace.ProtoMarshaler).MarshalTraces(alone)
			assert.NoError(t, err)
			f[sha256.Sum256(encoded)]++
		}
	}
}

func TestAnnotateDeliversEverySpanOnceAndChangesOnlyItsOwnAttributes(t *testing.T) {
	recording := recordingOrSimulated(t, "otel-demo")
	sent, received, scored := fingerprints{}, fingerprints{}, 0
	require.NoError(t, harness.ReadRecording(recording, sent.add(t)))
	backend := startBackend(t, func(traces ptrace.Traces) {
		received.add(t)(traces)
		for span := range harness.Spans(traces) {
			if _, ok := span.Attributes().Get("anomaly.score"); ok {
				scored++
			}
		}
	})
	collector := startExample(t, backend, "sample.yaml", annotate, shortWait(processor))
	replay(t, recording, collector)
	finish(t, collector)
	backend.Stop()

	require.NotEmpty(t, sent)
	require.True(t, maps.Equal(sent, received), "%d distinct spans went in and %d came out", len(sent), len(received))
	require.Equal(t, backend.Spans(), scored)
}
