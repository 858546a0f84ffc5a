# Kept traces go to Jaeger and all others to compressed files, which `oddtrace score` can read.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ENDPOINT:-localhost:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ENDPOINT:-localhost:4318}

connectors:
  anomaly:
    kept: [traces/jaeger]
    dropped: [traces/archive]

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
  file/archive:
    path: ${env:ARCHIVE_FILE:-archive.otlp.zst}
    format: proto
    compression: zstd
    rotation:
      max_megabytes: 256
      max_backups: 100

service:
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [anomaly]
    traces/jaeger:
      receivers: [anomaly]
      exporters: [otlp_grpc/jaeger]
    traces/archive:
      receivers: [anomaly]
      exporters: [file/archive]
