# Rates, errors and durations from every span, while Jaeger gets only the kept traces.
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

connectors:
  span_metrics:
    metrics_flush_interval: 15s
    # Otherwise the pods of a service overwrite each other's series, unless they set service.instance.id.
    resource_metrics_key_attributes: [service.namespace, service.name]

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT:-jaeger:4317}
    tls:
      insecure: true
    # Never give up, and queue little: during an outage the backlog waits under max_memory_mib.
    retry_on_failure:
      max_elapsed_time: 0
    sending_queue:
      sizer: bytes
      queue_size: 8388608
  prometheus:
    endpoint: ${env:SPAN_METRICS_ENDPOINT:-localhost:8889}

service:
  pipelines:
    traces/jaeger:
      receivers: [otlp]
      processors: [anomaly]
      exporters: [otlp_grpc/jaeger]
    # Counts spans as they arrive, so the metrics neither wait for decisions nor depend on them.
    traces/span_metrics:
      receivers: [otlp]
      exporters: [span_metrics]
    metrics:
      receivers: [span_metrics]
      exporters: [prometheus]
