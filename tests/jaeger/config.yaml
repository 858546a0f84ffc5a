# A Jaeger with no queue or batching, so a span can be searched as soon as it is acknowledged.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ENDPOINT}

exporters:
  jaeger_storage_exporter:
    trace_storage: memory

extensions:
  jaeger_storage:
    backends:
      memory:
        memory:
          max_traces: 1000000
  jaeger_query:
    storage:
      traces: memory
    http:
      endpoint: ${env:QUERY_HTTP_ENDPOINT}
    grpc:
      endpoint: ${env:QUERY_GRPC_ENDPOINT}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
