"""An export request, or a record of the Collector's Kafka topic, to the traces in it."""

from stream_eval.otlp import from_json, from_protobuf, wire
from stream_eval.otlp.assembly import Decoded
from stream_eval.otlp.protocol import MAX_REQUEST_BYTES, Encoding, OtlpError, Signal, TooLarge

_READERS = {
    ("traces", "json"): from_json.read_traces,
    ("logs", "json"): from_json.read_logs,
    ("traces", "protobuf"): from_protobuf.read_traces,
    ("logs", "protobuf"): from_protobuf.read_logs,
}


def decode_request(
    body: bytes, signal: Signal, encoding: Encoding, project: str | None = None
) -> Decoded:
    """Raises only OtlpError. A `project` overrides what resources say."""
    if len(body) > MAX_REQUEST_BYTES:
        raise TooLarge(f"the request is larger than {MAX_REQUEST_BYTES // 2**20} MiB")
    return _READERS[signal, encoding](body, project)


def decode_collector_record(value: bytes) -> Decoded:
    """A record in `otlp_proto` or `otlp_json`. One that yields nothing is an OtlpError."""
    decoded = _decode_either_encoding(value)
    if not decoded.parts:
        raise OtlpError(decoded.reason or "the record holds no OTLP spans")
    return decoded


def _decode_either_encoding(value: bytes) -> Decoded:
    if wire.is_export_request(value):
        return decode_request(value, "traces", "protobuf")
    if not value.lstrip().startswith(b"{"):
        raise OtlpError("the record holds no spans in otlp_proto or otlp_json")
    spans = decode_request(value, "traces", "json")
    return spans if spans.parts or spans.rejected else decode_request(value, "logs", "json")
