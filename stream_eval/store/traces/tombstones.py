"""What was erased must not come back from the log, or when it is sent again."""

from collections.abc import Collection, Iterable
from hashlib import blake2b
from typing import Literal

from sqlalchemy import Connection, bindparam, select

from stream_eval.model.run import RunFacts
from stream_eval.store.engine.bulk import replace_rows
from stream_eval.store.engine.sql import slices
from stream_eval.store.traces.tables import tombstones

Kind = Literal["trace", "session", "user"]

_ANY = select(tombstones.c.at_ms).limit(1)
_AMONG = select(tombstones.c.digest).where(tombstones.c.digest.in_(bindparam("digests")))
_SINCE = select(tombstones).where(tombstones.c.at_ms >= bindparam("since_ms"))


class Recent:
    """Erasures since a time. They take the runs that had arrived by then, and no later ones."""

    def __init__(self, db: Connection, since_ms: int) -> None:
        self._times_ms: dict[bytes, int] = dict(db.execute(_SINCE, {"since_ms": since_ms}).all())

    def covers(self, run: RunFacts, arrived_ms: int, user_id: str | None = None) -> bool:
        if not self._times_ms:
            return False
        names: dict[Kind, str | None]
        names = {"trace": run.trace_id, "session": run.session_id, "user": user_id}
        return any(
            name and self._times_ms.get(_digest(run.project, kind, name), -1) >= arrived_ms
            for kind, name in names.items()
        )


def add(db: Connection, project: str, kind: Kind, names: Iterable[str], now_ms: int) -> None:
    rows = [{"digest": _digest(project, kind, name), "at_ms": now_ms} for name in names]
    replace_rows(db, tombstones, rows)


def erased_among(db: Connection, keys: Collection[tuple[str, str]]) -> set[tuple[str, str]]:
    """Of traces, each as its project and id."""
    if db.scalar(_ANY) is None:
        return set()
    by_digest = {_digest(key[0], "trace", key[1]): key for key in keys}
    return {
        by_digest[digest]
        for some in slices(list(by_digest))
        for digest in db.scalars(_AMONG, {"digests": some})
    }


def _digest(project: str, kind: Kind, name: str) -> bytes:
    return blake2b(ascii((project, kind, name)).encode(), digest_size=16).digest()
