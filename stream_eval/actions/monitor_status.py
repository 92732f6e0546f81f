"""The monitors' present state, which any process can tell from the store."""

from stream_eval.monitors.status import MonitorStatus, status_of
from stream_eval.stages.alert import TAKEOVER_MS, variants_of
from stream_eval.stages.progress import BEHIND_MS
from stream_eval.stages.runtime import Runtime
from stream_eval.store import Connection, alerts, monitors


def read(db: Connection, runtime: Runtime, project: str | None, now_ms: int) -> list[MonitorStatus]:
    """Of one project, or of all."""
    states, acknowledged = monitors.load(db, project), alerts.acknowledged(db)
    lateness = _lateness(runtime, monitors.last_turn(db).evaluated_ms, now_ms)
    return [
        status_of(
            monitor,
            states.get((monitor.project, monitor.id)),
            acknowledged,
            is_scored_here=not monitor.scorer_id or bool(variants_of(monitor, runtime.rulebook)),
            lateness=lateness,
        )
        for monitor in runtime.config.monitors
        if project in (None, monitor.project)
    ]


def _lateness(runtime: Runtime, evaluated_ms: int, now_ms: int) -> str | None:
    delay_ms = runtime.progress.delay_ms(now_ms)
    if delay_ms is None:
        return "the pipeline is behind: its score and record stages have not both started"
    if delay_ms > BEHIND_MS:
        return f"the pipeline is behind by {delay_ms // 1000:,} s"
    overdue_ms = now_ms - evaluated_ms - runtime.config.monitor_interval_seconds * 1000
    if evaluated_ms and overdue_ms > TAKEOVER_MS + BEHIND_MS:
        seconds = (now_ms - evaluated_ms) // 1000
        return f"the pipeline is behind: no monitor has been evaluated for {seconds:,} s"
    return None
