"""One span to one neutral step. A convention applies wherever a span has one of its keys."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from stream_eval.dialects.conventions import (
    adk,
    genai,
    genai_events,
    langfuse,
    mcp,
    openinference,
    openllmetry,
    pydantic_ai,
    vercel,
)
from stream_eval.dialects.messages import ASSISTANT, USER, Message
from stream_eval.dialects.step import Content, SpanStep
from stream_eval.dialects.values import mark_cut
from stream_eval.model.trace import SOME_DROPPED, Attributes, LogRecord, Span, StatusCode

Reader = Callable[[Attributes, SpanStep], None]


class Convention(NamedTuple):
    read: Reader
    marker_keys: tuple[str, ...]
    session_keys: tuple[str, ...] = ()


# Where two conventions on one span disagree, the earlier one stands.
CONVENTIONS = (
    Convention(genai.read, genai.MARKER_KEYS, genai.SESSION_KEYS),
    Convention(mcp.read, mcp.MARKER_KEYS),
    Convention(pydantic_ai.read, pydantic_ai.MARKER_KEYS),
    Convention(adk.read, adk.MARKER_KEYS, adk.SESSION_KEYS),
    Convention(vercel.read, vercel.MARKER_KEYS, vercel.SESSION_KEYS),
    Convention(openinference.read, openinference.MARKER_KEYS, openinference.SESSION_KEYS),
    Convention(openllmetry.read, openllmetry.MARKER_KEYS, openllmetry.SESSION_KEYS),
    Convention(langfuse.read, langfuse.MARKER_KEYS, langfuse.SESSION_KEYS),
)

SESSION_KEYS = tuple(key for convention in CONVENTIONS for key in convention.session_keys)
RELEASE_KEYS = ("service.version", langfuse.RELEASE_KEY)
ENVIRONMENT_KEYS = (
    "deployment.environment.name",
    "deployment.environment",
    langfuse.ENVIRONMENT_KEY,
)

_MARKER_KEYS = frozenset(key for convention in CONVENTIONS for key in convention.marker_keys)
_ERROR = int(StatusCode.ERROR)


def read_step(span: Span, logs: list[LogRecord] | None) -> SpanStep:
    attributes, events = span.attributes, span.events
    if span.cut_keys:
        attributes = mark_cut(attributes, span.cut_keys)
        events = [replace(e, attributes=mark_cut(e.attributes, span.cut_keys)) for e in events]
    step = SpanStep(span, span.status_code == _ERROR or "error.type" in attributes)
    for read in _readers(_MARKER_KEYS.intersection(attributes)):
        read(attributes, step)
    if logs:
        step.has_logs = True
        events = events + [genai_events.event_from_log(log) for log in logs]
    if events:
        genai_events.read(events, step)
    if step.kind is None:
        _infer_kind(step)
    if SOME_DROPPED in span.cut_keys and step.kind in ("agent", "llm"):
        step.input = _unless_incomplete(step.input, USER)
        step.output = _unless_incomplete(step.output, ASSISTANT)
    return step


def _unless_incomplete(content: Content | None, role: str) -> Content:
    """Content in one attribute is whole. Spread over many, or absent, it may have been dropped."""
    if content and isinstance(content.raw, str):
        return content
    return Content(None, lambda _: [Message(role, cut=True)])


@lru_cache(maxsize=512)
def _readers(keys: frozenset[str]) -> tuple[Reader, ...]:
    return tuple(each.read for each in CONVENTIONS if not keys.isdisjoint(each.marker_keys))


def _infer_kind(step: SpanStep) -> None:
    """For a span that does not say what it is, as in older conventions and hand-made spans."""
    has_content = bool(step.input or step.output)
    if (step.request_model or step.response_model) and (step.usage or step.provider or has_content):
        step.kind = "llm"
    else:
        step.kind = "chain" if has_content else "other"
