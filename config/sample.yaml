# Sends Jaeger the anomalous traces, the errors and 1% of the rest.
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

service:
  pipelines:
    traces:
      receivers: [otlp]
      # No batch processor after anomaly: it would hide the exporter's errors.
      processors: [anomaly]
      exporters: [otlp_grpc/jaeger]
