package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"oddtrace.invalid/tests/harness"
)

var alertRules = harness.Path("config/monitoring/alerts.yaml")

// startPrometheus runs the shipped rules sixty times as fast: each minute in them becomes a second.
func startPrometheus(t *testing.T, collector *harness.Collector, jaegerURL string) (api string) {
	needProgram(t, "prometheus")
	dir, address := t.TempDir(), harness.FreeAddress()
	writeFile(t, dir, "rules.yaml", regexp.MustCompile(`\b(\d+)m\b`).ReplaceAllString(readFile(t, alertRules), "${1}s"))
	writeFile(t, dir, "prometheus.yaml", fmt.Sprintf(`
global: {scrape_interval: 500ms, evaluation_interval: 500ms, external_labels: {jaeger_url: %q}}
rule_files: [rules.yaml]
scrape_configs: [{job_name: oddtrace, static_configs: [targets: [%q]]}]`, jaegerURL, collector.MetricsAddress))
	server, err := harness.Start(dir, nil, "prometheus",
		"--config.file=prometheus.yaml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	require.NoError(t, err)
	watch(t, server)
	require.NoError(t, server.AwaitLog(t.Context(), "Server is ready", 1))
	api = "http://" + address + "/api/v1/"
	require.NoError(t, harness.Await(t.Context(), "the first scrape", func() (bool, error) {
		return len(query(t, api, "up == 1")) > 0, nil
	}))
	return api
}

func query(t *testing.T, api, expression string) []any {
	return getJSON[struct{ Data struct{ Result []any } }](t, api+"query?query="+url.QueryEscape(expression)).Data.Result
}

func TestAFaultPagesWithALinkToTracesThatBlameItsService(t *testing.T) {
	recording, labels := simulate(t, longOutage...)
	rows, err := harness.ReadCSV(labels)
	require.NoError(t, err)
	var faulty string
	for _, row := range rows {
		if row["label"] == "anomalous" {
			faulty = row["service"]
		}
	}
	jaeger := startJaeger(t)
	collector := startCollector(t, harness.Setup{Backend: jaeger.otlp, Configs: []string{harness.Example("sample.yaml"), shortWait(processor)}})
	api := startPrometheus(t, collector, "http://"+jaeger.query)
	// It goes round until the page comes, so a stall of the machine only delays the test.
	sender, err := harness.Start(t.TempDir(), nil, harness.Path("dist/bin/oddtrace"),
		"replay", recording, "--endpoint", collector.Address, "--speed", "60", "--loops", "100")
	require.NoError(t, err)
	watch(t, sender)

	type alert struct {
		State               string
		Labels, Annotations map[string]string
	}
	var page alert
	require.NoError(t, harness.Await(t.Context(), "a page about "+faulty, func() (bool, error) {
		for _, page = range getJSON[struct{ Data struct{ Alerts []alert } }](t, api+"alerts").Data.Alerts {
			if page.State == "firing" && page.Labels["service"] == faulty {
				return true, nil
			}
		}
		return false, nil
	}))
	link, err := url.Parse(page.Annotations["traces"])
	require.NoError(t, err)
	require.Equal(t, jaeger.query+"/search", link.Host+link.Path)
	found := jaeger.search(t, link.Query())
	require.NotEmpty(t, found)
	for _, trace := range found {
		require.Positive(t, trace.tagged("anomaly.culprit.service", faulty))
	}

	t.Run("and the rules and the dashboard ask only for metrics that exist", func(t *testing.T) {
		dashboardText := readFile(t, harness.Path("config/monitoring/dashboard.json"))
		metrics, err := collector.Metrics(t.Context())
		require.NoError(t, err)
		for _, name := range regexp.MustCompile(`otelcol_\w+`).FindAllString(dashboardText+readFile(t, alertRules), -1) {
			require.NotNil(t, metrics[name], name)
		}
		var dashboard struct {
			Panels []struct{ Targets []struct{ Expr string } }
		}
		require.NoError(t, json.Unmarshal([]byte(dashboardText), &dashboard))
		variables := strings.NewReplacer("$instance", ".*", "$__rate_interval", "10m")
		for _, panel := range dashboard.Panels {
			for _, target := range panel.Targets {
				require.NotEmpty(t, query(t, api, variables.Replace(target.Expr)), target.Expr)
			}
		}
	})
}

const minutesADay = 24 * 60

// countersOf scores a recording and returns the counters that a Collector would show each minute.
func countersOf(t *testing.T, recording string) map[string]*[minutesADay + 1]int {
	counters, start := map[string]*[minutesADay + 1]int{}, time.Time{}
	for line := range bytes.Lines(oddtrace(t, "score", recording, "--format", "json")) {
		var trace struct {
			Start     time.Time
			Anomalous bool
			Culprit   string `json:"culprit_service"`
		}
		require.NoError(t, json.Unmarshal(line, &trace))
		if start.IsZero() {
			start = trace.Start
		}
		series := []string{"otelcol_anomaly_traces_scored"}
		if trace.Anomalous {
			series = append(series, fmt.Sprintf("otelcol_anomaly_anomalies{service=%q}", trace.Culprit))
		}
		for _, name := range series {
			if counters[name] == nil {
				counters[name] = new([minutesADay + 1]int)
			}
			counters[name][min(max(0, int(trace.Start.Sub(start).Minutes())), minutesADay)]++
		}
	}
	for _, values := range counters {
		for minute := range minutesADay {
			values[minute+1] += values[minute]
		}
	}
	return counters
}

func TestPromtoolFindsNoPageInAHealthyDayWithDeploys(t *testing.T) {
	needProgram(t, "promtool")
	// The outage shows that this check can fail.
	for name, day := range map[string]struct {
		traffic []string
		pages   bool
	}{"healthy": {healthyDay, false}, "with an outage": {longOutage, true}} {
		t.Run(name, func(t *testing.T) {
			recording, _ := simulate(t, day.traffic...)
			var input strings.Builder
			for series, values := range countersOf(t, recording) {
				fmt.Fprintf(&input, "{series: %q, values: %q},\n", series, strings.Trim(fmt.Sprint(*values), "[]"))
			}
			expression, samples := `max_over_time(ALERTS{alertstate="firing"}[1d])`, ""
			if day.pages {
				expression, samples = "max("+expression+")", "{value: 1}"
			}
			run(t, "promtool", "test", "rules", writeFile(t, t.TempDir(), "day.yaml", fmt.Sprintf(`{rule_files: [%q], tests: [{
				interval: 1m, input_series: [%s], promql_expr_test: [{eval_time: 1d, expr: %q, exp_samples: [%s]}]}]}`,
				alertRules, &input, expression, samples)))
		})
	}
}
