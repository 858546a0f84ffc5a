# Needs no back end: kept traces go to a file, as lines of OTLP JSON.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ENDPOINT:-localhost:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ENDPOINT:-localhost:4318}

processors:
  anomaly:
    mode: sample

exporters:
  file:
    path: ${env:KEPT_FILE:-kept.jsonl}

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [anomaly]
      exporters: [file]
