"""`stream-eval send`: trace files to a server, as OTLP."""

import typer

from stream_eval.cli.score import FilesArgument
from stream_eval.cli.shared import DEFAULT_URL, ApiKeyOption, Client, ProjectOption, UrlOption
from stream_eval.cli.terminal import EXIT_INCOMPLETE, counted, fail, printable, warn, with_progress

# What proxies such as nginx let through by default.
MAX_SENT_BYTES = 1_000_000


def send(
    files: FilesArgument,
    url: UrlOption = DEFAULT_URL,
    api_key: ApiKeyOption = None,
    project: ProjectOption = None,
) -> None:
    """Send trace files to a server.

    Exits with 1 if anything was unreadable or rejected. Sending a file twice counts it once.
    """
    from stream_eval.cli.exporter import Exporter, ExportFailed
    from stream_eval.cli.trace_files import load_traces
    from stream_eval.otlp.encode import encode_requests

    client = Client(url, api_key)
    _check_project(project)
    loaded = load_traces(files)
    for trace in loaded.traces:
        trace.project = project or trace.project
    exporter = Exporter(client.http, project)
    try:
        # Log records go first, so that no trace closes without the content that they carry.
        for signal in ("logs", "traces"):
            traces = with_progress(loaded.traces, f"Sending {signal}")
            for body, items in encode_requests(traces, signal, MAX_SENT_BYTES):
                exporter.export(signal, body, items)
    except ExportFailed as error:
        sent = f" Sent before that: {exporter.tally()}." if exporter.accepted.total() else ""
        fail(printable(f"{client.url} {error}.{sent}"))
    finally:
        client.http.close()
    for reason in exporter.reasons:
        warn(f"the server says: {reason}")
    if loaded.traces:
        rejected = f" It rejected {exporter.rejected:,} more." if exporter.rejected else ""
        of_traces = counted(len(loaded.traces), "trace")
        typer.echo(printable(f"Sent {exporter.tally()} of {of_traces} to {client.url}.{rejected}"))
    if exporter.rejected or not loaded.is_complete:
        raise typer.Exit(EXIT_INCOMPLETE)


def _check_project(project: str | None) -> None:
    from stream_eval.model.trace import PROJECT_ATTRIBUTE
    from stream_eval.otlp.assembly import project_named_by

    try:
        project_named_by({PROJECT_ATTRIBUTE: project})
    except ValueError as error:
        fail(str(error).replace(PROJECT_ATTRIBUTE, "--project"))
