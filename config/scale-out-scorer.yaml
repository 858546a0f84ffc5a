# Second tier: request bytes go straight to the engine, and only kept traces are ever decoded.
receivers:
  anomaly_otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ENDPOINT:-localhost:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ENDPOINT:-localhost:4318}
    baseline_storage: file_storage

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

extensions:
  file_storage:
    directory: ${env:STATE_DIRECTORY:-state}
    create_directory: true
    # Without it, a power cut can damage the file so that file_storage crashes on opening it.
    fsync: true
  health_check:
    endpoint: ${env:HEALTH_ENDPOINT:-localhost:13133}

service:
  extensions: [file_storage, health_check]
  pipelines:
    traces:
      receivers: [anomaly_otlp]
      exporters: [otlp_grpc/jaeger]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:METRICS_HOST:-localhost}
                port: 8888
