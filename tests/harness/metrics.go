package harness

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Get returns the body of a successful HTTP response.
func Get(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", url, response.Status, body)
	}
	return body, err
}

// Metrics is one scrape of a Prometheus endpoint.
type Metrics map[string]*dto.MetricFamily

// Scrape reads the metrics served at an address.
func Scrape(ctx context.Context, address string) (Metrics, error) {
	body, err := Get(ctx, "http://"+address+"/metrics")
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(bytes.NewReader(body))
}

// Sum adds up the series of a counter or gauge that have all the labels, each written key=value.
func (m Metrics) Sum(name string, labels ...string) (sum float64) {
	for _, series := range m[name].GetMetric() {
		matches := 0
		for _, label := range series.GetLabel() {
			if slices.Contains(labels, label.GetName()+"="+label.GetValue()) {
				matches++
			}
		}
		if matches == len(labels) {
			sum += series.GetCounter().GetValue() + series.GetGauge().GetValue()
		}
	}
	return sum
}

// Anomaly is the Sum of one of oddtrace's counts, named without its prefix.
func (m Metrics) Anomaly(name string, labels ...string) int {
	return int(m.Sum("otelcol_anomaly_"+name, labels...))
}

// Unaccounted is the number of spans that came in and were neither delivered, dropped nor held.
func (m Metrics) Unaccounted() int {
	return m.Anomaly("spans_in") - m.Anomaly("spans_out") - m.Anomaly("spans_dropped") - m.Anomaly("spans_held")
}
