"""Sends a healthy and a failed trace. Usage: send_traces.py GRPC|HTTP HOST:PORT"""

import sys

from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.trace import StatusCode


def exporter(protocol: str, endpoint: str) -> SpanExporter:
    if protocol == "GRPC":
        return grpc.OTLPSpanExporter(endpoint, insecure=True)
    return http.OTLPSpanExporter(f"http://{endpoint}/v1/traces")


def main(protocol: str, endpoint: str) -> None:
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter(protocol, endpoint)))
    tracer = provider.get_tracer("test")
    for name, code in (("healthy", StatusCode.OK), ("failed", StatusCode.ERROR)):
        with tracer.start_as_current_span(name), tracer.start_span("query") as child:
            child.set_status(code)
    provider.shutdown()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
