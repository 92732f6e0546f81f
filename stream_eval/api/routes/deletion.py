"""Erasing a trace or a session on request."""

from msgspec import Struct

from stream_eval.api.routing import Call, Routes
from stream_eval.store import erasure

routes = Routes("Deletion")


class TracesDeleted(Struct):
    traces_deleted: int


@routes.add("DELETE", "/traces/{trace_id}")
async def delete_trace(call: Call, trace_id: str) -> TracesDeleted:
    """Erase a trace

    Its spans, scores, feedback and the cases captured from it all go. A repeat deletes 0.
    """
    database = call.runtime.database
    return TracesDeleted(
        await database.write(erasure.erase_traces, call.project, [trace_id.lower()])
    )


@routes.add("DELETE", "/sessions/{session_id:path}")
async def delete_session(call: Call, session_id: str) -> TracesDeleted:
    """Erase every run of a session

    A trace that is still open has no session yet. After a 503, call again to go on.
    """
    deleted = TracesDeleted(0)
    database = call.runtime.database
    while count := await database.write(erasure.erase_from_session, call.project, session_id):
        deleted.traces_deleted += count
    return deleted
