"""The labels by which rules and monitors choose runs."""

from typing import Literal, get_args

from msgspec import Struct

from stream_eval.model.names import Name

RunLabel = Literal["service", "environment", "release"]
RUN_LABELS: tuple[RunLabel, ...] = get_args(RunLabel)


class Match(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """Each label that is given must equal the value, or one of the values."""

    service: Name | list[Name] | None = None
    environment: Name | list[Name] | None = None
    release: Name | list[Name] | None = None

    @property
    def wanted(self) -> dict[RunLabel, list[str]]:
        """The values that each given label may have."""
        return {
            label: [given] if isinstance(given, str) else given
            for label in RUN_LABELS
            if (given := getattr(self, label)) is not None
        }
