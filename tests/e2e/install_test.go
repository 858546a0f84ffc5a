package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"oddtrace.invalid/tests/harness"
)

// requireSampling runs the quick start with the given programs.
func requireSampling(t *testing.T, cli string, setup harness.Setup) {
	t.Helper()
	setup.Dir, setup.Configs = t.TempDir(), append(setup.Configs, shortWait(processor))
	collector := startCollector(t, setup)
	recording := filepath.Join(setup.Dir, "traffic.otlp.zst")
	run(t, cli, append([]string{"simulate", "--out", recording}, smallTraffic...)...)
	run(t, cli, "replay", recording, "--endpoint", "http://"+collector.Address)
	metrics := finish(t, collector)

	kept := harness.Ledger{}
	require.NoError(t, harness.ReadJSONLines(filepath.Join(setup.Dir, "kept.jsonl"), kept.Add))
	require.Positive(t, kept.Spans())
	require.Equal(t, metrics.Anomaly("spans_out"), kept.Spans())
	require.Less(t, kept.Spans(), metrics.Anomaly("spans_in"))
}

func TestThePackageWorksWhereverItIsUnpacked(t *testing.T) {
	tarballs, err := filepath.Glob(harness.Path("target/package/*.tar.gz"))
	require.NoError(t, err)
	require.Len(t, tarballs, 1)
	home := t.TempDir()
	run(t, "tar", "-xzf", tarballs[0], "-C", home, "--strip-components=1")
	config := filepath.Join(home, "config/quickstart.yaml")
	setup := harness.Setup{Binary: filepath.Join(home, "bin/otelcol-oddtrace"), Configs: []string{config}}
	requireSampling(t, filepath.Join(home, "bin/oddtrace"), setup)

	// It was the package's own library that ran, not the checkout's.
	require.NoError(t, os.RemoveAll(filepath.Join(home, "lib")))
	_, err = harness.Run(t.Context(), setup.Binary, "validate", "--config", config)
	require.ErrorContains(t, err, "liboddtrace.so")
}

func TestThePageOnBuildingYourOwnCollectorCanBeFollowed(t *testing.T) {
	page := readFile(t, harness.Path("docs/own-collector.md"))
	block := func(language string) string {
		match := regexp.MustCompile("(?s)```" + language + "\n(.*?)```").FindStringSubmatch(page)
		require.NotNil(t, match, "the page has no %s block", language)
		return match[1]
	}
	dir := t.TempDir()
	require.NoError(t, os.Symlink(harness.Path("."), filepath.Join(dir, "oddtrace")))
	writeFile(t, dir, "manifest.yaml", block("yaml"))
	t.Chdir(dir)
	run(t, "bash", "-euc", block("sh"))
	requireSampling(t, harness.Path("dist/bin/oddtrace"), harness.Setup{
		Binary:  filepath.Join(dir, "mine/bin/otelcol-mine"),
		Configs: []string{harness.Example("quickstart.yaml")},
	})
}
