package e2e

import (
	"encoding/json"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"oddtrace.invalid/tests/harness"
)

type jaeger struct{ otlp, query string }

type jaegerTrace struct {
	TraceID string
	Spans   []struct {
		SpanID string
		Tags   []struct {
			Key   string
			Value any
		}
	}
}

// tagged counts the spans that have a tag with the value, or with any value if that is nil.
func (trace jaegerTrace) tagged(key string, value any) (spans int) {
	for _, span := range trace.Spans {
		for _, tag := range span.Tags {
			if tag.Key == key && (value == nil || tag.Value == value) {
				spans++
			}
		}
	}
	return spans
}

func startJaeger(t *testing.T) jaeger {
	t.Helper()
	query := harness.FreeAddress()
	server := startCollector(t, harness.Setup{
		Binary:  harness.Path(".tools/jaeger"),
		Configs: []string{harness.Path("tests/jaeger/config.yaml")},
		Env:     []string{"QUERY_HTTP_ENDPOINT=" + query, "QUERY_GRPC_ENDPOINT=" + harness.FreeAddress()},
	})
	return jaeger{server.Address, query}
}

func getJSON[T any](t *testing.T, address string) (body T) {
	t.Helper()
	text, err := harness.Get(t.Context(), address)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &body))
	return body
}

func (j jaeger) services(t *testing.T) []string {
	return getJSON[struct{ Data []string }](t, "http://"+j.query+"/api/services").Data
}

// search takes the parameters of the UI's search page. It looks at all time, as recordings are old.
func (j jaeger) search(t *testing.T, parameters url.Values) []jaegerTrace {
	parameters.Set("start", "1")
	parameters.Set("end", "4000000000000000")
	parameters.Set("limit", "100000")
	return getJSON[struct{ Data []jaegerTrace }](t, "http://"+j.query+"/api/traces?"+parameters.Encode()).Data
}

func TestAnomalousTracesAreFoundWholeInJaeger(t *testing.T) {
	recording := recordingOrSimulated(t, "boutique-a")
	jaeger, kept := startJaeger(t), harness.Ledger{}
	witness := startBackend(t, kept.Add)
	collector := startCollector(t, harness.Setup{Backend: jaeger.otlp, Configs: []string{
		harness.Example("jaeger-with-archive.yaml"),
		roomForAll(connector),
		harness.Inline("exporters::otlp_grpc/witness: {endpoint: %q, timeout: 0s, tls: {insecure: true}}", witness.Address),
		harness.PatientExporter,
		harness.Inline("service::pipelines::traces/jaeger::exporters: [otlp_grpc/jaeger, otlp_grpc/witness]"),
	}})
	replay(t, recording, collector)
	metrics := finish(t, collector)
	witness.Stop()

	sent := readLedger(t, recording)
	require.Equal(t, sent.Spans(), metrics.Anomaly("spans_in"))
	require.Less(t, kept.Spans(), sent.Spans()/2)

	found := map[string]jaegerTrace{}
	for _, service := range jaeger.services(t) {
		for _, trace := range jaeger.search(t, url.Values{"service": {service}, "tags": {`{"anomaly.detected":"true"}`}}) {
			found[trace.TraceID] = trace
		}
	}
	anomalous, whole := 0, 0
	for id, trace := range kept {
		if !trace.Detected {
			continue
		}
		anomalous++
		require.Contains(t, found, id)
		if trace.Partial {
			continue
		}
		whole++
		var want, got []string
		for _, spanID := range sent[id].SpanIDs {
			want = append(want, spanID.String())
		}
		for _, span := range found[id].Spans {
			got = append(got, span.SpanID)
		}
		require.ElementsMatch(t, want, got, "spans of %s", id)
		require.Equal(t, len(got), found[id].tagged("anomaly.score", nil))
		for _, key := range []string{"reason", "culprit.service", "culprit.operation", "culprit.span_id", "explanation", "kept_by"} {
			require.NotZero(t, found[id].tagged("anomaly."+key, nil), "anomaly.%s of %s", key, id)
		}
	}
	require.Len(t, found, anomalous)
	require.Greater(t, whole, anomalous/2)
	t.Logf("Jaeger holds %d of %d traces, %d of them anomalous", len(kept), len(sent), anomalous)
}
