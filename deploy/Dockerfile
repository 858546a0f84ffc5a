# From the repository's root: docker build -f deploy/Dockerfile -t oddtrace:0.1.0 .
FROM golang:1.26-bookworm AS go

FROM rust:1.95-bookworm AS build
COPY --from=go /usr/local/go /usr/local/go
ENV PATH=/usr/local/go/bin:$PATH
WORKDIR /src
COPY . .
RUN make build

# The library needs glibc and libgcc, which rules out scratch and Alpine.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /src/dist /opt/oddtrace
COPY config /opt/oddtrace/config
ENV PATH=/opt/oddtrace/bin \
    OTLP_GRPC_ENDPOINT=0.0.0.0:4317 \
    OTLP_HTTP_ENDPOINT=0.0.0.0:4318 \
    HEALTH_ENDPOINT=0.0.0.0:13133 \
    METRICS_HOST=0.0.0.0
EXPOSE 4317 4318
ENTRYPOINT ["otelcol-oddtrace"]
CMD ["--config", "/opt/oddtrace/config/sample.yaml"]
