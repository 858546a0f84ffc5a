package e2e

import (
	"bytes"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"oddtrace.invalid/tests/harness"
)

const fileExporters = `
receivers:
  otlp: {protocols: {grpc: {endpoint: "${env:OTLP_GRPC_ENDPOINT}"}}}
exporters:
  file/json: {path: json}
  file/proto: {path: proto, format: proto}
  file/json-zstd: {path: json-zstd, compression: zstd}
  file/proto-zstd: {path: proto-zstd, format: proto, compression: zstd}
service:
  pipelines:
    traces: {receivers: [otlp], exporters: [file/json, file/proto, file/json-zstd, file/proto-zstd]}
`

func TestWhateverTheFileExporterWritesScoresAsTheRecordingDoes(t *testing.T) {
	recording := smallRecording(t)
	expected := oddtrace(t, "score", recording, "--format", "csv")
	for _, gate := range []string{"-exporter.file.nativeCompression", "+exporter.file.nativeCompression"} {
		dir := t.TempDir()
		collector := startCollector(t, harness.Setup{
			Dir:     dir,
			Configs: []string{writeFile(t, dir, "config.yaml", fileExporters)},
			Flags:   []string{"--feature-gates=" + gate},
		})
		replay(t, recording, collector)
		require.NoError(t, collector.Stop())

		for _, name := range []string{"json", "proto", "json-zstd", "proto-zstd"} {
			scores := oddtrace(t, "score", filepath.Join(dir, name), "--format", "csv")
			assert.True(t, bytes.Equal(expected, scores), "%s with %s", name, gate)
		}
	}
}
