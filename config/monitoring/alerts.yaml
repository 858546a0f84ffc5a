# Prometheus rules. For the links to work, set the external label jaeger_url, such as
# https://jaeger.example.com. If your scrape config adds a `service` label, set honor_labels.
groups:
  - name: oddtrace-services
    rules:
      - record: service:oddtrace_anomalies:rate2m
        expr: sum by (service) (rate(otelcol_anomaly_anomalies[2m]))

      - record: service:oddtrace_anomalies:share2m
        expr: service:oddtrace_anomalies:rate2m / scalar(sum(rate(otelcol_anomaly_traces_scored[2m])))

      # A service must be blamed for 2% of all traces, or for ten times its usual share, which
      # catches a small service in a large system. `for` outlasts the anomalies after a deploy.
      - alert: OddtraceServiceAnomalous
        expr: |
          (
            service:oddtrace_anomalies:share2m > 0.02
            or service:oddtrace_anomalies:share2m > 10 * avg_over_time(service:oddtrace_anomalies:share2m[360m] offset 60m)
          )
          and service:oddtrace_anomalies:rate2m > 0.05
        for: 10m
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.service }} is blamed for anomalies in {{ $value | humanizePercentage }} of all traces'
          traces: >-
            {{ or $externalLabels.jaeger_url "http://localhost:16686" }}/search?service={{ urlquery $labels.service
            }}&tags={{ printf "{\"anomaly.culprit.service\":%q}" $labels.service | urlquery }}

  - name: oddtrace-collectors
    rules:
      - alert: OddtraceLosingSpans
        expr: sum by (instance, reason) (rate(otelcol_anomaly_spans_dropped{reason!="sampled"}[5m])) > 0
        for: 5m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.instance }} loses {{ $value | humanize }} spans a second ({{ $labels.reason }}); check its exporters'

      - alert: OddtraceRefusingSpans
        expr: sum by (instance) (rate(otelcol_anomaly_spans_refused[5m])) > 0
        for: 10m
        labels:
          severity: page
        annotations:
          summary: '{{ $labels.instance }} is full and refuses spans; its back end is stuck or it lacks CPU'

      - alert: OddtraceDecidingEarly
        expr: |
          sum by (instance) (rate(otelcol_anomaly_traces_early[5m]))
            > 0.01 * sum by (instance) (rate(otelcol_anomaly_traces_decided[5m]))
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.instance }} decides traces before they are complete; raise max_memory_mib or add an instance'

      - alert: OddtraceNotScoring
        expr: |
          sum by (instance) (rate(otelcol_anomaly_scoring_failures[5m])) > 0
            or sum by (instance) (rate(otelcol_anomaly_spans_bypassed[5m])) > 0
        for: 10m
        labels:
          severity: ticket
        annotations:
          summary: '{{ $labels.instance }} passes traces on unscored; see its log'
