# Tries oddtrace beside an existing tail_sampling pipeline, which alone decides what Jaeger gets.
# The otelcol_anomaly_* metrics show what `mode: sample` would keep.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ENDPOINT:-localhost:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ENDPOINT:-localhost:4318}

processors:
  tail_sampling:
    policies:
      - {name: errors, type: status_code, status_code: {status_codes: [ERROR]}}
      - {name: slow, type: latency, latency: {threshold_ms: 2000}}
      - {name: rest, type: probabilistic, probabilistic: {sampling_percentage: 1}}
  anomaly:
    mode: annotate

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT:-jaeger:4317}
    tls:
      insecure: true
  nop:

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [tail_sampling]
      exporters: [otlp_grpc/jaeger]
    traces/dry_run:
      receivers: [otlp]
      processors: [anomaly]
      exporters: [nop]
