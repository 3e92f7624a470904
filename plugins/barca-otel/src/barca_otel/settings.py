"""The standard variables that choose an exporter. The SDK reads all of the others itself."""

from __future__ import annotations

import os

from barca.tuples import NamedTuple


class Protocol(NamedTuple):
    package: str
    distribution: str

    @property
    def exporter(self) -> str:
        return f"{self.package}.trace_exporter:OTLPSpanExporter"


PROTOCOLS = {
    name: Protocol(f"opentelemetry.exporter.otlp.{a}.{b}", f"opentelemetry-exporter-otlp-{a}-{b}")
    for name, a, b in [
        ("http/protobuf", "proto", "http"),
        ("http/json", "json", "http"),
        ("grpc", "proto", "grpc"),
    ]
}


def _choice(variable: str) -> str:
    return os.environ.get(variable, "").strip().lower()


def is_wanted() -> bool:
    exporters = (_choice("OTEL_TRACES_EXPORTER") or "otlp").replace(" ", "").split(",")
    return "otlp" in exporters and _choice("OTEL_SDK_DISABLED") != "true"


def protocol_name() -> str:
    chosen = _choice("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or _choice("OTEL_EXPORTER_OTLP_PROTOCOL")
    return chosen or "http/protobuf"
