"""Inside, time is whole milliseconds since the epoch. Public records carry datetimes in UTC."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


@lru_cache(maxsize=64)  # the scores of a batch share a few times
def to_datetime(time_ms: int) -> datetime:
    return _EPOCH + time_ms * _MILLISECOND


def to_ms(moment: datetime) -> int:
    """A time that names no zone is taken as UTC."""
    aware = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
    return (aware - _EPOCH) // _MILLISECOND
