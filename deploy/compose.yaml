# docker compose -f deploy/compose.yaml up --build
# Send OTLP to localhost:4317 or :4318, and read the kept traces at http://localhost:16686.
name: oddtrace

services:
  oddtrace:
    image: oddtrace:0.1.0
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [--config, /opt/oddtrace/config/sample.yaml]
    environment:
      JAEGER_ENDPOINT: jaeger:4317
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
    # Stopping decides and delivers the pending traces, so Jaeger must outlive it.
    stop_grace_period: 30s
    depends_on: [jaeger]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    ports:
      - 127.0.0.1:16686:16686
