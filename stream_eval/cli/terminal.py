"""What commands say, and how they end."""

import re
import sys
from collections.abc import Iterable, Iterator
from typing import NoReturn, TypeVar

import typer

EXIT_INCOMPLETE = 1
EXIT_ERROR = 2

# Control characters start terminal escapes, and direction marks reorder what follows them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_Item = TypeVar("_Item")


def fail(message: str) -> NoReturn:
    typer.echo(f"stream-eval: {message}", err=True)
    raise typer.Exit(EXIT_ERROR)


def warn(message: str) -> None:
    typer.echo(f"stream-eval: {printable(message)}", err=True)


def printable(text: str) -> str:
    """One line that is safe to show: no secrets, and nothing that a terminal would obey."""
    from stream_eval.scorers import mask_secrets

    return _UNPRINTABLE.sub("\ufffd", " ".join(mask_secrets(text).split()))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def with_progress(items: list[_Item], doing: str) -> Iterable[_Item]:
    """A bar on standard error, if that is a terminal. It leaves nothing behind."""
    if not sys.stderr.isatty():
        return items
    return _tracked(items, doing)


def _tracked(items: list[_Item], doing: str) -> Iterator[_Item]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
        yield from progress.track(items, description=doing)
