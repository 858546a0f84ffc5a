# Each value of the x-tenant header has its own buffer and baselines. The header stays with a
# tenant's traces, and here becomes a resource attribute that Jaeger can search by.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ENDPOINT:-localhost:4317}
        include_metadata: true
      http:
        endpoint: ${env:OTLP_HTTP_ENDPOINT:-localhost:4318}
        include_metadata: true

processors:
  anomaly:
    mode: sample
    metadata_keys: [x-tenant]
  transform/tenant:
    trace_statements:
      - set(resource.attributes["tenant"], otelcol.client.metadata["x-tenant"][0])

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
      processors: [anomaly, transform/tenant]
      exporters: [otlp_grpc/jaeger]
