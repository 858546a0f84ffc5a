# First tier: holds no traces, and sends all spans of a trace to the same scorer.
# Redaction and span metrics belong here, because nothing can run ahead of anomaly_otlp.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ENDPOINT:-localhost:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ENDPOINT:-localhost:4318}

processors:
  memory_limiter:
    check_interval: 1s
    limit_mib: 900

exporters:
  load_balancing:
    routing_key: traceID
    resolver:
      # Names that outlive a restart keep each trace's scorer the same while the fleet rolls.
      static:
        hostnames: ${env:SCORERS:-[scorer-0:4317, scorer-1:4317, scorer-2:4317]}
    # Once a scorer's own queue below is full, this one fills, and then senders are refused.
    sending_queue:
      sizer: bytes
      queue_size: 16777216
    protocol:
      otlp:
        tls:
          insecure: true
        compression: none
        # A scorer's share waits here while it restarts.
        retry_on_failure:
          initial_interval: 1s
          max_interval: 5s
          max_elapsed_time: 0
        sending_queue:
          sizer: bytes
          queue_size: 33554432
          block_on_overflow: true

extensions:
  health_check:
    endpoint: ${env:HEALTH_ENDPOINT:-localhost:13133}

service:
  extensions: [health_check]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [load_balancing]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:METRICS_HOST:-localhost}
                port: 8888
