package anomaly_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"

	"oddtrace.invalid/anomaly/anomalyreceiver"
	"oddtrace.invalid/anomaly/internal/testtraces"
)

func TestConfigErrorsNameTheKey(t *testing.T) {
	junk := filepath.Join(t.TempDir(), "junk.safetensors")
	require.NoError(t, os.WriteFile(junk, []byte("not a model"), 0o600))

	forEachSampler(t, func(t *testing.T, f frontEnd) {
		for keys, want := range map[string]string{
			"min_scor: 0.5":                   "min_scor",
			"min_score: 1.5":                  "min_score",
			"min_score: high":                 "min_score",
			"min_score: .nan":                 "min_score",
			"wait: {idle: soon}":              "wait.idle",
			"wait: {idle: 7}":                 "wait.idle",
			"wait: {idle: 10s, max: 5s}":      "wait.max",
			"max_memory_mib: 0":               "max_memory_mib",
			"workers: -1":                     "workers",
			"keep: {normal_ratio: 2}":         "keep.normal_ratio",
			"keep: {error: true}":             "error",
			"metadata_keys: tenant":           "metadata_keys",
			"baseline_storage: file_storage/": "baseline_storage",
			"model: /no/such/model":           "/no/such/model",
			"model: " + junk:                  junk,

			"rules: [{name: a, when: 'true'}]":                                                 "rules[0]",
			"rules: [{name: a, when: 'true', ratio: 1}, {name: b, when: 'name ==', ratio: 1}]": "rules[1].when",
			"rules: [{name: a, when: 'log.body == 1', ratio: 1}]":                              "rules[0].when",
			`rules: [{name: a, when: 'set(span.name, "x")', ratio: 1}]`:                        "rules[0].when",
		} {
			_, err := loadConfig(f.factory, f.base, keys)
			assert.ErrorContains(t, err, want, keys)
		}
	})
}

func TestEmptyKeysTakeTheirDefaults(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		require.NoError(t, componenttest.CheckConfigStruct(f.factory.CreateDefaultConfig()))
		_, err := loadConfig(f.factory, f.base, "model:\nkeep:\nrules:\nmetadata_keys:\nbaseline_storage:\nwait: {idle: }")
		assert.NoError(t, err)
	})
}

func TestValuesFromProvidersWorkAtAnyDepth(t *testing.T) {
	forEachSampler(t, func(t *testing.T, f frontEnd) {
		in := f.start(t, `
max_memory_mib: ${yaml:64}
keep: {errors: "${yaml:false}"}
rules: [{name: all, when: 'true', ratio: "${yaml:1}"}]`)
		assert.Equal(t, 64<<20, in.collect().sum("memory_limit_bytes"))
		in.send(testtraces.Ordinary(0, 10).Traces)
		in.stop()
		assert.Len(t, in.kept.spans(), 20)
	})
}

func TestOnlyTheProcessorHasAMode(t *testing.T) {
	for _, f := range []frontEnd{routing, receiving} {
		_, err := loadConfig(f.factory, f.base, "mode: sample")
		assert.ErrorContains(t, err, "mode")
	}
}

func TestKeepWithoutAModeIsRefused(t *testing.T) {
	_, err := loadConfig(sampling.factory, "keep: {errors: true}")
	assert.ErrorContains(t, err, "mode")
}

func TestAProcessorWithNoKeysPassesEverySpanOn(t *testing.T) {
	in := frontEnd{factory: sampling.factory, base: "{}"}.start(t, "{}")
	in.send(testtraces.Ordinary(0, 100).Traces)
	in.stop()
	assert.Len(t, in.kept.spans(), 200)
}

func TestConnectorPipelinesAreChecked(t *testing.T) {
	for keys, want := range map[string]string{
		"kept: [traces/other]":                   `kept: "traces/other" is not`,
		"dropped: [traces/other]":                `dropped: "traces/other" is not`,
		"kept: [traces/kept, traces/kept]":       "kept: pipeline \"traces/kept\" is listed twice",
		"dropped: [traces/kept, traces/dropped]": "kept: needs at least one pipeline",
	} {
		_, err := archiving.create(t, keys)
		assert.ErrorContains(t, err, want)
	}
}

func TestTheReceiverNeedsAProtocol(t *testing.T) {
	_, err := loadConfig(receiving.factory, "{}")
	assert.ErrorContains(t, err, "protocols")
}

func TestAMistypedProtocolKeyIsNotTakenForTheEngines(t *testing.T) {
	_, err := loadConfig(receiving.factory, "protocols: {grpc: {endpiont: 'localhost:0'}}")
	assert.ErrorContains(t, err, "endpiont")
}

func TestTheReceiverHasTheDefaultsOfOTLP(t *testing.T) {
	const both = "protocols: {grpc: , http: }"
	ours, err := loadConfig(receiving.factory, both)
	require.NoError(t, err)
	theirs, err := loadConfig(otlpreceiver.NewFactory(), both)
	require.NoError(t, err)

	got, want := ours.(*anomalyreceiver.Config).Protocols, theirs.(*otlpreceiver.Config).Protocols
	assert.Equal(t, want.GRPC.Get(), got.GRPC.Get())
	assert.Equal(t, want.HTTP.Get().ServerConfig, got.HTTP.Get().ServerConfig)
	assert.EqualValues(t, want.HTTP.Get().TracesURLPath, got.HTTP.Get().TracesURLPath)
}
