"""Commands for those who run the service: `migrate`, `dead-letters` and `delete`."""

from typing import Annotated

import typer

from stream_eval.cli.shared import (
    DEFAULT_URL,
    ApiKeyOption,
    Client,
    ProjectOption,
    UrlOption,
    segment,
)
from stream_eval.cli.terminal import fail, printable

commands = typer.Typer()
dead_letters = typer.Typer(no_args_is_help=True, help="Records that could not be read.")
commands.add_typer(dead_letters, name="dead-letters")


@commands.command()
def migrate(
    database: Annotated[str, typer.Option(envvar="STREAM_EVAL_DATABASE", metavar="URL")],
) -> None:
    """Bring a database up to this version. `serve` does so too."""
    from stream_eval.model.errors import StartupError
    from stream_eval.store import Database

    try:
        Database(database).close()
    except StartupError as error:
        fail(str(error))
    typer.echo("The database is up to date.")


@commands.command()
def delete(
    trace: Annotated[str | None, typer.Option(metavar="ID", help="One trace.")] = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="All its runs.")] = None,
    url: UrlOption = DEFAULT_URL,
    api_key: ApiKeyOption = None,
    project: ProjectOption = None,
) -> None:
    """Erase a trace or a session, with its scores, feedback and captured cases."""
    if bool(trace) == bool(session):
        fail("give either --trace ID or --session ID.")
    path = f"/traces/{segment(trace)}" if trace else f"/sessions/{segment(session or '')}"
    reply = Client(url, api_key, project).delete(path)
    typer.echo(f"Traces deleted: {reply['traces_deleted']}")


@dead_letters.command("list")
def list_dead_letters(url: UrlOption = DEFAULT_URL, api_key: ApiKeyOption = None) -> None:
    """One a line, newest first."""

    for letter in Client(url, api_key).every("/dead-letters", "dead_letters"):
        place = "{topic}/{partition}@{offset}".format_map(letter)
        typer.echo(
            f"{letter['dead_letter_id']}  {letter['at']}  {place}  {printable(letter['reason'])}"
        )


@dead_letters.command()
def retry(
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...")] = None,
    every: Annotated[bool, typer.Option("--all", help="Every dead letter.")] = False,
    url: UrlOption = DEFAULT_URL,
    api_key: ApiKeyOption = None,
) -> None:
    """Put them back on their topics. One that is still unreadable comes back under a new id."""
    if every == bool(ids):
        fail("give either ids or --all.")
    client = Client(url, api_key)
    letters = client.every("/dead-letters", "dead_letters")
    chosen = ids or [letter["dead_letter_id"] for letter in letters]
    for dead_letter_id in chosen:
        client.post(f"/dead-letters/{segment(dead_letter_id)}/retry", None)
    typer.echo(f"Dead letters retried: {len(chosen)}")
